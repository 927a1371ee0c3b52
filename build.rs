//! Digests the engine's source, so that a changed `vhd` never reuses an older one's layers.

use sha2::{Digest, Sha256};
use std::error::Error;
use std::path::Path;
use walkdir::WalkDir;

const ENGINE: [&str; 2] = ["src", "packer"];
/// They cannot affect an image, since nothing that builds one imports them.
pub const ABOVE_ENGINE: [&str; 8] = [
    "cli", "machine", "serve", "import", "review", "release", "verify", "scan",
];
const EMBEDDED: [&str; 3] = ["parts", "vhdbuilder", "pipelines"];

pub fn engine_digest(root: &Path) -> Result<String, Box<dyn Error>> {
    let left_out = ABOVE_ENGINE.map(|folder| root.join("src").join(folder));
    let mut digest = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    for folder in ENGINE {
        let entries = WalkDir::new(root.join(folder))
            .sort_by_file_name()
            .into_iter();
        for entry in entries.filter_entry(|entry| !left_out.iter().any(|it| it == entry.path())) {
            let entry = entry?;
            if entry.file_type().is_file() {
                digest.update(
                    entry
                        .path()
                        .strip_prefix(root)?
                        .as_os_str()
                        .as_encoded_bytes(),
                );
                digest.update(Sha256::digest(std::fs::read(entry.path())?));
            }
        }
    }
    Ok(hex::encode(digest.finalize()))
}

fn main() -> Result<(), Box<dyn Error>> {
    for folder in ENGINE.iter().chain(&EMBEDDED) {
        println!("cargo::rerun-if-changed={folder}");
    }
    let digest = engine_digest(Path::new("."))?;
    println!("cargo::rustc-env=VHD_ENGINE_DIGEST={digest}");
    Ok(())
}
