//! A scratch folder in which to run `vhd`.

pub mod agent;
pub mod agentbaker;
pub mod azure;
pub mod azurite;
pub mod bed;
pub mod bed_arm;
mod bed_builtin;
pub mod bed_faults;
mod bed_namespace;
pub mod bed_seeds;
pub mod bed_windows;
pub mod control_plane;
pub mod images;
pub mod lookalike;
pub mod machine_host;
pub mod moving_on;
pub mod registry;
pub mod review;
pub mod runner;
pub mod runner_output;
pub mod running;
pub mod scanners;
pub mod server;
pub mod service;
pub mod vendor;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

pub const VERSION: &str = "202601.05.0";

pub struct Project {
    folder: TempDir,
    env: Vec<(String, String)>,
    bed: Option<bed_namespace::Namespace>,
}

impl Project {
    /// With no workspace, so that `vhd` uses builtin. Its path has a space in it.
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("vhd test ")
            .tempdir()
            .unwrap();
        Self {
            folder,
            env: Vec::new(),
            bed: None,
        }
    }

    /// A workspace that extends builtin with `manifest`, which starts on line 3.
    pub fn extending(manifest: &str) -> Self {
        Self::with_manifest(&format!("format = 1\nextends = \"builtin\"\n{manifest}"))
    }

    pub fn with_manifest(manifest: &str) -> Self {
        Self::empty().file("vhdbuilder/vhd.toml", manifest)
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.path(path)).unwrap()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        // Another `vhd`, to see a test fail.
        let other = std::env::var_os("VHD_TEST_BINARY");
        let mut command = Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_vhd").into()));
        if let Some(bed) = &self.bed {
            bed.confine(&mut command);
        }
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.folder.path());
        for name in [
            "IMAGE_VERSION",
            "SOURCE_DATE_EPOCH",
            "TF_BUILD",
            "GITHUB_ACTIONS",
        ] {
            command.env_remove(name);
        }
        command
            .env("VHD_CACHE_DIR", self.path(".cache"))
            .envs(self.env.iter().cloned());
        command
    }

    /// A pipeline's step: it has what `vhd` would have, and on its `PATH` `first` and then `vhd`.
    pub fn bash(&self, arguments: &[&str], first: &[PathBuf]) -> Command {
        let mut bash = Command::new("bash");
        if let Some(bed) = &self.bed {
            bed.confine(&mut bash);
        }
        bash.args(arguments).current_dir(self.path(""));
        // Those of a runner that these tests run on.
        for name in ["GITHUB_ACTIONS", "GITHUB_PATH", "RUNNER_TEMP", "TF_BUILD"] {
            bash.env_remove(name);
        }
        let vhd = self.command("");
        let mut path = std::env::var_os("PATH").unwrap();
        for (name, value) in vhd.get_envs() {
            match value {
                Some(value) if name == "PATH" => path = value.to_owned(),
                Some(value) => _ = bash.env(name, value),
                None => _ = bash.env_remove(name),
            }
        }
        let own = Path::new(vhd.get_program()).parent().unwrap().to_owned();
        let folders = (first.iter().cloned().chain([own])).chain(std::env::split_paths(&path));
        bash.env("PATH", std::env::join_paths(folders).unwrap());
        bash
    }

    /// Runs `vhd init` with these flags. Jobs take their programs from `PATH`, and download none.
    pub fn with_pipelines(self, flags: &str) -> Self {
        self.vhd(&format!("init {flags}")).succeeds();
        let pins = "VHD_SOURCE=\nPACKER_VERSION=\nAZURE_CLI_VERSION=\n";
        self.file("pipelines/versions.sh", pins)
    }

    pub fn vhd(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// The result of a command that must succeed, asked for as JSON.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.vhd(&format!("{line} --format json")).succeeds().stdout).unwrap()
    }

    /// The most bytes that `vhd` itself held, without the programs that it started.
    pub fn peak_memory(&self, line: &str) -> u64 {
        let log = self.path("said");
        let mut vhd = self.command(line);
        let mut vhd = vhd
            .stderr(std::fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let mut peak_kib: u64 = 0;
        while vhd.try_wait().unwrap().is_none() {
            let status = std::fs::read_to_string(format!("/proc/{}/status", vhd.id())).unwrap();
            if let Some(line) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
                peak_kib = line.trim_end_matches("kB").trim().parse().unwrap();
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        println!("peak memory: {peak_kib} KiB");
        assert!(vhd.wait().unwrap().success(), "{}", self.read("said"));
        peak_kib * 1024
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0, &[])
    }

    /// Asserts the exit code, and that stderr holds each phrase.
    #[track_caller]
    pub fn exits(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        for phrase in phrases {
            assert!(
                self.stderr.contains(phrase),
                "no `{phrase}` in:\n{}",
                self.stderr
            );
        }
        self
    }
}

/// One text field of each object of a JSON list.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].as_str().unwrap()).collect()
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file of the reference data, which is not part of this repository.
pub fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("VHD_TEST_DATA").expect("VHD_TEST_DATA is not set")).join(path)
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs_err::read(path.as_ref()).unwrap()).unwrap()
}
