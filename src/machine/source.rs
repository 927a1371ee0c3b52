//! The root that a command names: a build, an OCI layout, or an image in a registry.

use crate::components::{Reference, shown};
use crate::fetch::{Fetcher, Pull};
use crate::host::files::Staging;
use crate::image::artifact::Artifact;
use crate::image::oci::{self, Layout, Manifest};
use crate::image::root::{LABEL, Label, decode};
use crate::plan::network::Network;
use crate::report::{Problem, progress::Progress};
use crate::workspace::settings::Platform;
use crate::workspace::target::Arch;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// On a disk, which `/tmp` need not be.
pub const SCRATCH: &str = "/var/tmp";
const HOST_ARCH: Arch = match cfg!(target_arch = "aarch64") {
    true => Arch::Arm64,
    false => Arch::Amd64,
};

/// With all but its layers at hand.
pub struct Root {
    pub image: Image,
    pub label: Label,
    manifest: Manifest,
    blobs: Blobs,
    scratch: Staging,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Image {
    /// As it was given.
    pub name: String,
    /// Of its manifest.
    pub digest: String,
}

enum Blobs {
    Layout(Layout),
    Registry(Fetcher, String),
}

impl Root {
    pub fn open(given: &str, network: &Network, progress: &Progress) -> Result<Self> {
        let (scratch, name) = (
            Staging::inside(Path::new(SCRATCH))?,
            format!("`{}`", shown(given)),
        );
        let (blobs, mut digest) = match layout_of(given)? {
            Some((layout, tag)) => (Blobs::Layout(layout.clone()), layout.resolve(tag)?),
            None => {
                let fetcher = Fetcher::new(network, false)?.storing_in(scratch.folder("pulled")?);
                let pinned = Reference::parse(given)?.sha256;
                let top = Pull::new(&fetcher, given, progress)?.top(pinned.as_deref())?;
                (
                    Blobs::Registry(fetcher, given.to_owned()),
                    format!("sha256:{}", top.sha256),
                )
            }
        };
        let read = |digest: &str| Manifest::read(&blobs.get("manifests", digest, progress)?, &name);
        let mut manifest = read(&digest)?;
        if let Some(own) = manifest.choice(HOST_ARCH.as_str(), &name)? {
            (manifest, digest) = (read(&own)?, own);
        }
        let config = manifest
            .config
            .as_ref()
            .with_context(|| format!("{name} has no config"))?;
        let config: Value = oci::read_document(&blobs.get("blobs", &config.digest, progress)?)?;
        let Some(label) = config["config"]["Labels"][LABEL].as_str() else {
            return Err(no_root(given).into());
        };
        let arch = config["architecture"].as_str().unwrap_or_default();
        if arch != HOST_ARCH.as_str() {
            let message = format!(
                "{name} is for {arch}, and this host is {}",
                HOST_ARCH.as_str()
            );
            return Err(Problem::new(message).into());
        }
        Ok(Self {
            label: decode(label, &format!("the label of {name}"))?,
            image: Image {
                name: shown(given),
                digest,
            },
            manifest,
            blobs,
            scratch,
        })
    }

    /// A layout of just this image, each part of which has its digest.
    pub fn fetch(&self, progress: &Progress) -> Result<Layout> {
        let parts = self.manifest.parts().map(|digest| ("blobs", digest));
        let mut blobs = Vec::new();
        for (kind, digest) in [("manifests", &*self.image.digest)]
            .into_iter()
            .chain(parts)
        {
            blobs.push((digest.to_owned(), self.blobs.get(kind, digest, progress)?));
        }
        Layout::link(&self.scratch.path().join("layout"), &blobs)
    }
}

impl Blobs {
    fn get(&self, kind: &str, digest: &str, progress: &Progress) -> Result<PathBuf> {
        match self {
            Self::Layout(layout) => layout.verified(digest),
            Self::Registry(fetcher, reference) => Ok(Pull::new(fetcher, reference, progress)?
                .by_digest(kind, digest)?
                .path),
        }
    }
}

/// With its tag. `None` for an image in a registry, whose name must start with that registry's.
fn layout_of(given: &str) -> Result<Option<(Layout, Option<&str>)>> {
    let (path, tag) = match given.strip_prefix("oci-layout://") {
        None => (given, None),
        Some(rest) => match rest.rsplit_once(':') {
            Some((path, tag)) if !tag.contains('/') => (path, Some(tag)),
            _ => (rest, None),
        },
    };
    if Layout::is_one(Path::new(path)) {
        return Ok(Some((Layout(path.into()), tag)));
    }
    if Path::new(given).exists() {
        let build = Artifact::find(Path::new(given))?;
        if build.record.platform != Platform::Container {
            return Err(no_root(given).into());
        }
        return Ok(Some((Layout(build.disk()?.to_owned()), None)));
    }
    if Reference::parse(given).is_ok_and(|it| given.starts_with(&format!("{}/", it.registry))) {
        return Ok(None);
    }
    let help = "name a build's folder, `oci-layout:///FOLDER[:TAG]` or `REGISTRY/REPOSITORY:TAG`";
    Err(
        Problem::new(format!("there is no root at `{}`", shown(given)))
            .help(help)
            .into(),
    )
}

fn no_root(given: &str) -> Problem {
    Problem::new(format!("`{}` is not a root that `vhd` built", shown(given)))
        .help("build a target with the feature `root`, such as `debian-13-gen2-root`")
}
