//! Real builds: the builtin image, a bare Debian for quick ones, and a look inside a disk.

use super::{Project, VERSION, read_json};
use ext4_view::{Ext4, Ext4Read};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub const TARGET: &str = "debian-12-gen2";
pub const KUBEADM: &str = "debian-13-gen2-kubeadm";
pub const ROOT: &str = "debian-13-gen2-root";

/// Outlives the tests, since a base takes minutes to make.
pub fn shared_cache() -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/vhd");
    std::env::var_os("VHD_TEST_CACHE").map_or_else(default, PathBuf::from)
}

/// The VHD of builtin's `debian-12-gen2`, built once with `nspawn`.
pub fn node_image() -> &'static Path {
    static IMAGE: OnceLock<PathBuf> = OnceLock::new();
    IMAGE.get_or_init(|| build_builtin(TARGET))
}

/// The same of `debian-13-gen2-kubeadm`.
pub fn kubeadm_image() -> &'static Path {
    static IMAGE: OnceLock<PathBuf> = OnceLock::new();
    IMAGE.get_or_init(|| build_builtin(KUBEADM))
}

pub fn build_builtin(target: &str) -> PathBuf {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("node-image");
    let flags = format!(
        "--image-version {VERSION} --builder nspawn --overwrite --out '{}'",
        out.display()
    );
    Project::empty()
        .cached()
        .vhd(&format!("build {target} {flags}"))
        .succeeds();
    out.join(target).join(VERSION).join(format!("{target}.vhd"))
}

/// A PE file with these kernel arguments, as a unified kernel image or its add-on has them. Its
/// "kernel" names a serial console, as a real one's strings may.
pub fn efi_program(arguments: Option<&str>) -> Vec<u8> {
    let project = Project::empty().file("kernel", " console=ttyS0 ");
    let mut objcopy = std::process::Command::new("objcopy");
    objcopy.args("-I binary -O pei-x86-64 --rename-section .data=.linux kernel efi".split(' '));
    if let Some(arguments) = arguments {
        project.write("arguments", arguments);
        objcopy.args(["--add-section", ".cmdline=arguments"]);
    }
    super::Outcome::of(objcopy.current_dir(project.path(""))).succeeds();
    fs_err::read(project.path("efi")).unwrap()
}

impl Project {
    /// Shares bases, layers and downloads with other tests.
    pub fn cached(self) -> Self {
        self.env("VHD_CACHE_DIR", shared_cache().to_str().unwrap())
    }

    /// A workspace with builtin's Debian base and none of its files or steps, so that a build
    /// takes seconds. Its cache is its own, and holds the base. `manifest` comes first.
    pub fn bare(manifest: &str) -> Self {
        let plan = Project::empty().json(&format!("plan {TARGET} --builder nspawn"));
        let bootstrap = &plan["settings"]["local"]["bootstrap"];
        let script = bootstrap["script"].as_str().unwrap();
        Project::with_manifest(&format!(
            "format = 1\ntargets = ['{TARGET}']\nos.debian.family = 'linux'\ninclude = ['vhdbuilder/more.toml']\n\
             [[set]]\ndisk_gb = 4\nlocal.bootstrap = {{ suite = {}, script = '{script}', packages = {} }}\n",
            bootstrap["suite"], bootstrap["packages"]
        ))
        .file("vhdbuilder/more.toml", manifest)
        .file(script, std::fs::read(super::repository(script)).unwrap())
        .with_base()
    }

    /// Puts builtin's Debian base, and nothing else, into the project's own cache.
    pub fn with_base(self) -> Self {
        let plan = Project::empty().json(&format!("plan {TARGET} --builder nspawn"));
        let key = plan["layers"][0]["key"].as_str().unwrap();
        let base = shared_cache().join("layers").join(key);
        if Project::empty()
            .cached()
            .json(&format!("plan {TARGET} --builder nspawn"))["layers"][0]["cached"]
            != true
            || !base.exists()
        {
            node_image();
        }
        std::fs::create_dir_all(self.path(".cache/layers")).unwrap();
        std::os::unix::fs::symlink(base, self.path(".cache/layers").join(key)).unwrap();
        self
    }

    /// Builds `TARGET` as `VERSION`.
    pub fn build(&self, flags: &str) -> super::Outcome {
        self.vhd(&format!("build {TARGET} --image-version {VERSION} {flags}"))
    }

    /// A file of what `build` made.
    pub fn output(&self, name: &str) -> PathBuf {
        self.path(&format!("out/{TARGET}/{VERSION}/{name}"))
    }

    pub fn record(&self) -> serde_json::Value {
        read_json(self.output("build.json"))
    }

    pub fn disk(&self) -> Disk {
        Disk::open(&self.output(&format!("{TARGET}.vhd")))
    }
}

/// The root file system of an image with a bootstrapped base.
pub struct Disk(pub Ext4);

impl Disk {
    pub fn open(vhd: &Path) -> Self {
        const ROOT_OFFSET: u64 = 101 << 20;
        struct Root(std::fs::File);
        impl Ext4Read for Root {
            fn read(
                &mut self,
                start: u64,
                bytes: &mut [u8],
            ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
                Ok(self.0.read_exact_at(bytes, ROOT_OFFSET + start)?)
            }
        }
        Self(Ext4::load(Box::new(Root(std::fs::File::open(vhd).unwrap()))).unwrap())
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        self.0
            .read_to_string(path)
            .unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.symlink_metadata(path).is_ok()
    }

    /// Everything below the root.
    pub fn entries(&self) -> impl Iterator<Item = ext4_view::DirEntry> {
        let mut entries = Vec::new();
        let mut folders = vec![ext4_view::PathBuf::new("/")];
        while let Some(folder) = folders.pop() {
            for entry in self.0.read_dir(&folder).unwrap().map(Result::unwrap) {
                if entry.file_name() == "." || entry.file_name() == ".." {
                    continue;
                }
                if entry.file_type().unwrap().is_dir() {
                    folders.push(entry.path());
                }
                entries.push(entry);
            }
        }
        entries.into_iter()
    }

    /// Mode, owner and content of everything, by path.
    pub fn listing(&self) -> BTreeMap<String, String> {
        let describe = |entry: ext4_view::DirEntry| {
            let (path, about) = (entry.path(), entry.metadata().unwrap());
            let content = if about.is_symlink() {
                self.0.read_link(&path).unwrap().display().to_string()
            } else if about.file_type().is_regular_file() {
                hex::encode(Sha256::digest(self.0.read(&path).unwrap()))
            } else {
                String::new()
            };
            let (mode, user, group) = (about.mode(), about.uid(), about.gid());
            let facts = format!("{mode:o} {user}:{group} {content}");
            (path.display().to_string(), facts)
        };
        self.entries().map(describe).collect()
    }
}

/// The digests of the files on the EFI partition of an image with a bootstrapped base.
fn esp_listing(vhd: &Path) -> BTreeMap<String, String> {
    let copy = Project::empty();
    let mut mcopy = std::process::Command::new("mcopy");
    mcopy.args(["-s", "-i", &format!("{}@@1M", vhd.display()), "::*", "."]);
    super::Outcome::of(mcopy.current_dir(copy.path(""))).succeeds();
    let entries = walkdir::WalkDir::new(copy.path("")).into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let describe = |path: PathBuf| {
        let name = path.strip_prefix(copy.path("")).unwrap().display();
        let digest = Sha256::digest(fs_err::read(&path).unwrap());
        (format!("/boot/efi/{name}"), hex::encode(digest))
    };
    paths.filter(|path| path.is_file()).map(describe).collect()
}

#[track_caller]
pub fn assert_same_files(one: &Path, other: &Path) {
    let [one, other] = [one, other].map(|vhd| {
        let mut listing = Disk::open(vhd).listing();
        listing.extend(esp_listing(vhd));
        listing
    });
    assert!(one.contains_key("/boot/efi/EFI/debian/grub.cfg"));
    let paths = one.keys().chain(other.keys());
    let different = BTreeSet::from_iter(paths.filter(|path| one.get(*path) != other.get(*path)));
    assert!(different.is_empty(), "{different:#?}");
}
