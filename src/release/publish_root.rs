//! Releases a root: pushes its image to a registry, under a tag that it never moves.

use super::publish::refuse_substitutes;
use crate::components::Reference;
use crate::fetch::{Fetcher, Push};
use crate::image::artifact::Artifact;
use crate::image::oci::Layout;
use crate::plan::network::Network;
use crate::plan::settings::Settings;
use crate::report::{Problem, progress::Progress};
use crate::workspace::settings::Platform;
use anyhow::{Context, Result, bail};
use serde::Serialize;

#[derive(Serialize)]
pub struct Pushed {
    /// With its tag and its digest.
    pub id: String,
    pub digest: String,
    pub target: String,
    pub image_version: String,
}

pub struct Options<'a> {
    /// `REGISTRY/REPOSITORY[:TAG]`.
    pub repository: &'a str,
    pub network: Network,
    pub allow_substitutes: bool,
}

/// Safe to repeat.
pub fn publish(artifact: &Artifact, settings: &Settings, options: &Options<'_>) -> Result<Pushed> {
    let record = &artifact.record;
    if record.platform != Platform::Container {
        let problem = Problem::new(format!(
            "`{}` is no root, and so not for a registry",
            record.target
        ));
        return Err(problem.help("leave out `--registry`").into());
    }
    let mut destination = destination(options.repository, &record.image_version)?;
    if !options.allow_substitutes {
        refuse_substitutes(record, settings)?;
    }
    let layout = Layout(artifact.disk()?.to_owned());
    let sha256 = artifact.verify_disk()?;
    let digest = format!("sha256:{sha256}");
    let (fetcher, progress) = (
        Fetcher::new(&options.network, false)?,
        Progress::new(&record.target),
    );
    let mut push = Push::new(&fetcher, &destination, &progress)?;
    let cannot = || format!("cannot push {destination}");
    match push.tagged().with_context(cannot)? {
        Some(other) if other != digest => {
            bail!(
                "{destination} is another image already, {other}; build a new version, or name another tag"
            )
        }
        Some(_) => progress.say("it is published already"),
        None => push.image(&layout, &digest).with_context(cannot)?,
    }
    destination.sha256 = Some(sha256);
    Ok(Pushed {
        id: destination.to_string(),
        digest,
        target: record.target.clone(),
        image_version: record.image_version.clone(),
    })
}

/// A name without its registry would be one on Docker Hub, which is nothing to publish to by mistake.
fn destination(given: &str, version: &str) -> Result<Reference, Problem> {
    let parsed =
        Reference::parse(given).or_else(|_| Reference::parse(&format!("{given}:{version}")));
    let is_whole =
        |it: &Reference| given.starts_with(&format!("{}/", it.registry)) && it.sha256.is_none();
    parsed.ok().filter(is_whole).ok_or_else(|| {
        Problem::new(format!("`{}` is no place in a registry", crate::components::shown(given)))
            .help("write `REGISTRY/REPOSITORY` in lower case, and `:TAG` if that is not to be the image's version")
    })
}
