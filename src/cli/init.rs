use crate::host::files;
use crate::report::{self, Problem};
use crate::workspace::MANIFEST;
use crate::workspace::manifest::Manifest;
use crate::workspace::tree::BUILTIN;
use anyhow::Result;
use include_dir::{Dir, include_dir};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const STARTER: &str = include_str!("init.toml");
const SCHEMA: &str = "vhdbuilder/vhd.schema.json";
static PIPELINES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/pipelines");

/// Start a workspace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd init my-images --pipelines")]
pub struct Args {
    /// Where to start it [default: the folder of `-C`]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,

    /// Copy all of builtin, instead of extending it
    #[arg(long)]
    eject: bool,

    /// Also write the Azure Pipelines files; in an existing workspace, only those
    #[arg(long)]
    pipelines: bool,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let root: PathBuf = args
        .folder
        .as_deref()
        .unwrap_or(directory)
        .components()
        .collect();
    let is_workspace = root.join(MANIFEST).exists();
    let starts_workspace = !(is_workspace && args.pipelines) || args.eject;
    let schema = serde_json::to_string_pretty(&Manifest::schema())? + "\n";
    let mut wanted: BTreeMap<PathBuf, &[u8]> = BTreeMap::new();
    if starts_workspace {
        wanted.insert(SCHEMA.into(), schema.as_bytes());
        wanted.insert(MANIFEST.into(), STARTER.as_bytes());
    }
    if args.eject {
        wanted.extend(BUILTIN.iter().map(|(path, bytes)| (path.into(), *bytes)));
    }
    if args.pipelines {
        let files = PIPELINES
            .files()
            .chain(PIPELINES.dirs().flat_map(Dir::files));
        wanted
            .extend(files.map(|file| (Path::new("pipelines").join(file.path()), file.contents())));
    }
    write_new(&root, wanted)?;
    if starts_workspace {
        let manifest = root.join(MANIFEST);
        report::note(format!(
            "wrote {}; `vhd matrix` lists its targets",
            manifest.display()
        ));
    }
    if args.pipelines {
        let folder = root.join("pipelines");
        report::note(format!(
            "wrote {}; they read the variable group `node-images`",
            folder.display()
        ));
    }
    Ok(())
}

/// Writes nothing if that would change a file.
fn write_new(root: &Path, wanted: BTreeMap<PathBuf, &[u8]>) -> Result<()> {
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
    wanted.sort_by_key(|(path, _)| path == MANIFEST);
    for (path, bytes) in wanted {
        files::write_atomically(&root.join(path), bytes)?;
    }
    Ok(())
}
