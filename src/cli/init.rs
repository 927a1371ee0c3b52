use crate::host::files;
use crate::report::{self, Problem};
use crate::workspace::MANIFEST;
use crate::workspace::manifest::Manifest;
use crate::workspace::tree::BUILTIN;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const STARTER: &str = include_str!("init.toml");
const SCHEMA: &str = "vhdbuilder/vhd.schema.json";

/// Start a workspace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd init my-images")]
pub struct Args {
    /// Where to start it
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,

    /// Copy all of builtin, instead of extending it
    #[arg(long)]
    eject: bool,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let root = directory.join(&args.folder);
    let schema = serde_json::to_string_pretty(&Manifest::schema())? + "\n";
    let mut wanted = BTreeMap::from([(SCHEMA, schema.as_bytes()), (MANIFEST, STARTER.as_bytes())]);
    if args.eject {
        wanted.extend(BUILTIN.iter().map(|(path, bytes)| (path.as_str(), *bytes)));
    }
    for (path, bytes) in &wanted {
        let path = root.join(path);
        let differs = fs_err::read(&path).is_ok_and(|existing| existing != *bytes);
        if differs || (path.ends_with(MANIFEST) && path.exists()) {
            return Err(Problem::new(format!("`{}` exists already", path.display()))
                .help("move it away, or start the workspace in another folder")
                .into());
        }
    }
    // The manifest makes the folder a workspace, so it comes last.
    let mut wanted: Vec<_> = wanted.into_iter().collect();
    wanted.sort_by_key(|(path, _)| *path == MANIFEST);
    for (path, bytes) in wanted {
        files::write_atomically(&root.join(path), bytes)?;
    }
    let manifest: PathBuf = root.join(MANIFEST).components().collect();
    report::note(format!(
        "wrote {}; `vhd matrix` lists its targets",
        manifest.display()
    ));
    Ok(())
}
