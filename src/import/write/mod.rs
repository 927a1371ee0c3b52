//! Folds images into a workspace, which appears whole or not at all.

mod check;
mod conditions;
mod files;
mod matrix;
mod patterns;
mod steps;
mod syntax;

use super::checkout::Checkout;
use super::image::{Action, Image};
use crate::host::cancel;
use crate::host::files::Staging;
use crate::plan::matrix::Row;
use crate::report::Problem;
use crate::workspace::MANIFEST;
use crate::workspace::manifest::{Family, Manifest};
use crate::workspace::tree::BUILTIN;
use anyhow::Result;
use conditions::Conditions;
use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

const SCHEMA: &str = "vhdbuilder/vhd.schema.json";
/// Copied with the files that they cover.
const LICENCES: [&str; 2] = ["LICENSE", "NOTICE.md"];

pub fn require_free(out: &Path, checkout: &Checkout) -> Result<()> {
    let shown = out.display();
    if resolved(out)?.starts_with(&checkout.root) {
        let problem = Problem::new(format!(
            "`{shown}` is in the checkout, which is never written to"
        ));
        return Err(problem.help("give `--out` a folder outside it").into());
    }
    // An import that was killed leaves its staging folder, which the next one removes.
    let is_left_over = |entry: DirEntry| entry.file_name().to_string_lossy().starts_with(".vhd-");
    let is_empty = out
        .read_dir()
        .is_ok_and(|entries| entries.flatten().all(is_left_over));
    if out.symlink_metadata().is_ok() && !is_empty {
        let problem = Problem::new(format!("`{shown}` exists already"));
        return Err(problem.help("give `--out` a new or empty folder").into());
    }
    Ok(())
}

/// Follows the links of a path that need not exist.
fn resolved(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    Ok(real)
}

/// `borrowed` are files of builtin.
pub fn workspace(
    out: &Path,
    checkout: &Checkout,
    images: &[Image],
    borrowed: &BTreeSet<String>,
) -> Result<Vec<Row>> {
    let out = resolved(out)?;
    // A folder that exists stays: it may be a mount point, or where the user's shell is.
    let exists = out.exists();
    let staging = if exists {
        Staging::inside(&out)?
    } else {
        Staging::beside(&out)?
    };
    let root = staging.folder("workspace")?;
    let place = |path: &str| -> Result<PathBuf> {
        cancel::check()?;
        fs_err::create_dir_all(root.join(super::checkout::folder_of(path)))?;
        Ok(root.join(path))
    };
    for path in needed_files(images)
        .into_iter()
        .filter(|path| checkout.has_file(path))
    {
        let copy = place(path)?;
        fs_err::copy(checkout.root.join(path), &copy)?;
        fs_err::set_permissions(copy, PermissionsExt::from_mode(checkout.mode(path)?))?;
    }
    for (path, bytes) in BUILTIN.iter().filter(|(path, _)| borrowed.contains(*path)) {
        fs_err::write(place(path)?, bytes)?;
    }
    for (path, text) in manifests(images)? {
        fs_err::write(place(&path)?, text)?;
    }
    let rows = check::rows(&root, images)?;
    if exists {
        move_entries(&root, &out)?;
    } else {
        fs_err::rename(&root, &out)?;
    }
    Ok(rows)
}

/// The manifest makes the folder a workspace, so its folder comes last.
fn move_entries(from: &Path, to: &Path) -> Result<()> {
    let mut entries = fs_err::read_dir(from)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(|entry| Path::new(MANIFEST).starts_with(entry.file_name()));
    for entry in entries {
        fs_err::rename(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}

fn needed_files(images: &[Image]) -> BTreeSet<&str> {
    let mut paths = BTreeSet::from(LICENCES);
    for image in images {
        paths.extend(image.other_files.iter().map(String::as_str));
        for upload in &image.uploads {
            match &upload.generator {
                Some(generator) => paths.extend(generator.files.iter().map(String::as_str)),
                None => drop(paths.insert(&upload.from)),
            }
        }
        for step in &image.steps {
            if let Action::Script(path) = &step.action {
                paths.insert(path);
            }
        }
    }
    paths
}

fn manifests(images: &[Image]) -> Result<Vec<(String, String)>> {
    let targets: Vec<_> = images.iter().map(|image| &image.target).collect();
    let (conditions, stages) = (Conditions::new(&targets), Stages::of(images));
    let mut written = Vec::new();
    let mut generated = String::new();
    let mut add = |name: &str, about: &str, text: &str| {
        let text = format!("#:schema ./vhd.schema.json\n# {about}\n{text}");
        written.push((format!("vhdbuilder/{name}.toml"), text));
    };
    for (family, name) in [(Family::Linux, "linux"), (Family::Windows, "windows")] {
        if images.iter().any(|image| image.target.family == family) {
            let (map, made) = files::text(images, family, &conditions, &stages);
            let about = "The uploads. The scripts move or delete them, so all are `transient`.\n";
            add(&format!("{name}-files"), about, &map);
            let steps = steps::text(images, family, &conditions, &stages);
            add(
                &format!("{name}-steps"),
                "What runs in the guest, in order.",
                &steps,
            );
            generated += &made;
        }
    }
    if !generated.is_empty() {
        add(
            "generated",
            "Uploads that are made on the host, before a build.",
            &generated,
        );
    }
    let azure = matrix::azure_text(images, &conditions);
    add(
        "azure",
        "How the images are built and published on Azure.",
        &azure,
    );
    let include: Vec<&str> = written.iter().map(|(path, _)| path.as_str()).collect();
    let matrix = matrix::text(images, &conditions, &stages, &include);
    let schema = serde_json::to_string_pretty(&Manifest::schema())? + "\n";
    written.extend([(MANIFEST.to_owned(), matrix), (SCHEMA.to_owned(), schema)]);
    written.push((".gitignore".to_owned(), ignored(images)));
    Ok(written)
}

fn ignored(images: &[Image]) -> String {
    let uploads = images.iter().flat_map(|image| &image.uploads);
    let generated = uploads.filter(|upload| upload.generator.is_some());
    let lines: BTreeSet<_> = generated
        .map(|upload| format!("/{}\n", upload.from))
        .collect();
    "/out/\n".to_owned() + &lines.into_iter().collect::<String>()
}

/// The names of the stages, by the numbers that uploads and steps carry.
pub struct Stages {
    names: Vec<String>,
}

impl Stages {
    /// The first with uploads, which is where nearly all of them are.
    const DEFAULT: &str = "install";

    fn of(images: &[Image]) -> Self {
        let uploads = images.iter().flat_map(|image| &image.uploads);
        let steps = images.iter().flat_map(|image| &image.steps);
        let last = uploads
            .map(|u| u.stage)
            .chain(steps.map(|s| s.stage))
            .fold(1, usize::max);
        let name = |stage| match stage {
            0 => "prepare".to_owned(),
            1 => Self::DEFAULT.to_owned(),
            _ if stage == last => "finish".to_owned(),
            _ => format!("{}-{stage}", Self::DEFAULT),
        };
        Self {
            names: (0..=last).map(name).collect(),
        }
    }

    /// `None` for the default stage.
    fn written(&self, stage: usize) -> Option<String> {
        let name = self.names.get(stage).filter(|name| *name != Self::DEFAULT);
        name.map(|name| syntax::quoted(name))
    }
}
