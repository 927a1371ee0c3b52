//! A container image in a file, as `docker save` and `ctr images export` write it.

use super::Reference;
use crate::report::Problem;
use serde_json::Value;
use std::io::Read;

const LARGEST_INDEX: u64 = 4 << 20;

/// The name that containerd gives the archive's image.
pub fn image_name(archive: &mut dyn Read, path: &str) -> Result<Reference, Problem> {
    let unusable = |why: &str| {
        Problem::new(format!("`{path}` {why}"))
            .help("make it with `docker save NAME:TAG` or `ctr images export`, uncompressed")
    };
    let mut names = names(archive).map_err(|_| unusable("is not an image archive"))?;
    names.dedup();
    match names.as_slice() {
        [name] => Ok(name.clone()),
        [] => Err(unusable("holds no image with a name")),
        _ => Err(unusable("holds more than one image")),
    }
}

fn names(archive: &mut dyn Read) -> anyhow::Result<Vec<Reference>> {
    let mut names = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let entry = entry?;
        let path = entry.path()?.to_string_lossy().into_owned();
        let (list, name) = match path.trim_start_matches("./") {
            "index.json" => ("/manifests", "/annotations/io.containerd.image.name"),
            "manifest.json" => ("", "/RepoTags/0"),
            _ => continue,
        };
        let index: Value = serde_json::from_reader(entry.take(LARGEST_INDEX))?;
        let images = index.pointer(list).and_then(Value::as_array);
        for image in images.into_iter().flatten() {
            let found = image.pointer(name).and_then(Value::as_str);
            names.extend(found.map(Reference::parse).transpose()?);
        }
    }
    Ok(names)
}
