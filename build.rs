//! Digests the engine's source, so that a changed `vhd` never reuses an older one's layers.

use sha2::{Digest, Sha256};
use std::error::Error;
use walkdir::WalkDir;

const ENGINE: [&str; 2] = ["src", "packer"];
const EMBEDDED: [&str; 3] = ["parts", "vhdbuilder", "pipelines"];

fn main() -> Result<(), Box<dyn Error>> {
    for folder in ENGINE.iter().chain(&EMBEDDED) {
        println!("cargo::rerun-if-changed={folder}");
    }
    let mut digest = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    for folder in ENGINE {
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                digest.update(entry.path().as_os_str().as_encoded_bytes());
                digest.update(Sha256::digest(std::fs::read(entry.path())?));
            }
        }
    }
    let digest = hex::encode(digest.finalize());
    println!("cargo::rustc-env=VHD_ENGINE_DIGEST={digest}");
    Ok(())
}
