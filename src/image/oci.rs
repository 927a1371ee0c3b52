//! OCI images: their documents, and the layout that holds one in a folder.

use crate::host::process::Program;
use crate::host::{digest, files};
use crate::report::Problem;
use crate::workspace::component::is_sha256;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const INDEX: &str = "index.json";
pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub const TAG: &str = "org.opencontainers.image.ref.name";
pub const DEFAULT_TAG: &str = "latest";
/// What registries themselves accept.
const LARGEST_DOCUMENT: u64 = 4 << 20;

/// An index, or the manifest of one platform.
#[derive(Deserialize)]
pub struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    pub config: Option<Descriptor>,
    #[serde(default)]
    pub layers: Vec<Descriptor>,
}

#[derive(Clone, Deserialize)]
pub struct Descriptor {
    pub digest: String,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

impl Manifest {
    /// `name` is the image's, for errors.
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        let unusable = || format!("{name} has no usable manifest");
        let manifest: Self = read_document(path).with_context(unusable)?;
        ensure!(
            manifest.manifests.is_some() || manifest.config.is_some(),
            unusable()
        );
        Ok(manifest)
    }

    /// If this is an index, the digest of its manifest for Linux on `arch`.
    pub fn choice(&self, arch: &str, name: &str) -> Result<Option<String>> {
        let Some(choices) = &self.manifests else {
            return Ok(None);
        };
        let fits = |on: &Platform| on.os == "linux" && on.architecture == arch;
        let own = choices
            .iter()
            .find(|it| it.platform.as_ref().is_none_or(fits));
        let own = own.with_context(|| format!("{name} has nothing for linux/{arch}"))?;
        Ok(Some(own.digest.clone()))
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        let parts = self.config.iter().chain(&self.layers);
        parts.map(|part| part.digest.as_str())
    }
}

pub fn read_document<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let size = fs_err::metadata(path)?.len();
    ensure!(
        size <= LARGEST_DOCUMENT,
        "it has more than {} MiB",
        LARGEST_DOCUMENT >> 20
    );
    Ok(serde_json::from_slice(&fs_err::read(path)?)?)
}

#[derive(Clone)]
pub struct Layout(pub PathBuf);

impl Layout {
    pub fn is_one(path: &Path) -> bool {
        path.join("oci-layout").is_file()
    }

    /// The digest that has `tag`. With none, that of `latest`, or of the only image.
    pub fn resolve(&self, tag: Option<&str>) -> Result<String> {
        let name = format!("`{}`", self.0.display());
        let index = Manifest::read(&self.0.join(INDEX), &name)?;
        let all = index.manifests.unwrap_or_default();
        let wanted = tag.unwrap_or(DEFAULT_TAG);
        let tag_of = |it: &Descriptor| it.annotations.get(TAG).cloned();
        let tagged = all.iter().find(|it| tag_of(it).as_deref() == Some(wanted));
        let only = all.first().filter(|_| all.len() == 1 && tag.is_none());
        let Some(found) = tagged.or(only) else {
            let tags = Vec::from_iter(all.iter().filter_map(tag_of)).join(", ");
            let problem = Problem::new(format!("{name} has no image `{wanted}`"));
            return Err(problem.help(format!("its tags are: {tags}")).into());
        };
        Ok(found.digest.clone())
    }

    pub fn path_of(&self, digest: &str) -> Result<PathBuf> {
        let sha256 = digest.strip_prefix("sha256:").filter(|it| is_sha256(it));
        let sha256 = sha256.with_context(|| format!("`{digest}` is no SHA-256 digest"))?;
        Ok(self.0.join("blobs/sha256").join(sha256))
    }

    /// The same, if the file has that digest.
    pub fn verified(&self, digest: &str) -> Result<PathBuf> {
        let path = self.path_of(digest)?;
        ensure!(
            digest.ends_with(&digest::of_file(&path)?),
            "`{}` has changed since it was written; copy or build the image again",
            path.display()
        );
        Ok(path)
    }

    /// Makes a layout of one image, whose blobs, by their digests, lie elsewhere. The manifest comes first.
    pub fn link(folder: &Path, blobs: &[(String, PathBuf)]) -> Result<Self> {
        let layout = Self(folder.to_owned());
        fs_err::create_dir_all(folder.join("blobs/sha256"))?;
        for (digest, path) in BTreeMap::from_iter(blobs.iter().cloned()) {
            fs_err::os::unix::fs::symlink(std::path::absolute(path)?, layout.path_of(&digest)?)?;
        }
        let (digest, path) = blobs.first().context("an image has no manifest")?;
        let index = serde_json::json!({ "schemaVersion": 2, "manifests": [{
            "mediaType": MANIFEST_TYPE, "digest": digest, "size": fs_err::metadata(path)?.len(),
            "annotations": { TAG: DEFAULT_TAG },
        }] });
        files::write_atomically(&folder.join(INDEX), index.to_string())?;
        files::write_atomically(
            &folder.join("oci-layout"),
            r#"{"imageLayoutVersion":"1.0.0"}"#,
        )?;
        Ok(layout)
    }

    /// Runs umoci on the image `latest`. It works in the folder, since it would split a path at a colon.
    pub fn umoci(&self, purpose: &str, command: &[&str], args: &[&str]) -> Result<()> {
        let args = [command, &["--image", "."], args].concat();
        let umoci = Program::new(purpose, "umoci", args);
        umoci.with(|umoci| umoci.dir(&self.0)).run()
    }

    /// Into the new folder `to`, an absolute path. umoci keeps each entry inside it, whatever links it has.
    pub fn unpack(&self, to: &Path) -> Result<()> {
        self.umoci(
            "unpack the root",
            &["raw", "unpack"],
            &[&to.to_string_lossy()],
        )
    }
}
