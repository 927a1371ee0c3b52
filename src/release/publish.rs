//! Makes the release version of a build: from its candidate, or from its VHD.

use super::publish_info::{self, Published};
use super::publish_regions::Regions;
use super::publish_source::{Shipment, Source};
use super::{latest, versions};
use crate::azure::blob::{Blob, Upload};
use crate::azure::definition::{self, Definition};
use crate::azure::gallery::{self, Version};
use crate::azure::site::{Site, SiteArgs};
use crate::azure::storage;
use crate::azure::tags::{self, Tags};
use crate::azure::traits::{Traits, security};
use crate::host::{cancel, digest};
use crate::image::artifact::Artifact;
use crate::image::record::{BaseUsed, Record};
use crate::image::version::ImageVersion;
use crate::plan::network::Network;
use crate::plan::settings::Settings;
use crate::report::progress::Progress;
use crate::report::{self, Problem};
use crate::workspace::azure::Azure;
use crate::workspace::azure_names::VersionId;
use crate::workspace::settings::{DiskFormat, Platform};
use anyhow::{Result, anyhow, bail, ensure};

pub struct Options {
    pub site: SiteArgs,
    /// The URL of a blob container.
    pub container: Option<String>,
    pub regions: Regions,
    pub network: Network,
    pub allow_substitutes: bool,
}

struct Release<'a> {
    record: &'a Record,
    azure: &'a Azure,
    id: VersionId,
    shipment: Shipment<'a>,
}

/// Safe to repeat. `settings` are the target's on Azure.
pub fn publish(artifact: &Artifact, settings: &Settings, options: &Options) -> Result<Published> {
    let record = &artifact.record;
    refuse_other_platforms(artifact)?;
    if !options.allow_substitutes {
        refuse_substitutes(record, settings)?;
    }
    let azure = options.site.apply(&settings.azure)?;
    let (source, identity, site) = match &record.candidate {
        Some(candidate) => (
            Source::Candidate(candidate.id.clone()),
            digest::of_bytes(candidate.id.to_string().to_lowercase()),
            Site::around(&candidate.id, &candidate.location, &azure)?,
        ),
        None if options.container.is_none() => {
            let problem = Problem::new("a local VHD reaches a gallery by way of a blob");
            let help = "pass `--container URL`, or set `CLASSIC_BLOB`";
            return Err(problem.help(help).into());
        }
        None => {
            let (sha256, path) = (artifact.verify_disk()?, artifact.disk()?.to_owned());
            (Source::Vhd(path), sha256, Site::open(&azure)?)
        }
    };
    let (definition, version) = (record.definition.clone(), record.image_version.clone());
    let blob_name = format!("{definition}-{version}.vhd");
    let blob = |url| {
        Blob::new(
            url,
            &blob_name,
            storage::credential(&site),
            &options.network,
        )
    };
    let release = Release {
        shipment: Shipment {
            source: &source,
            identity: &identity,
            site: &site,
            target: &record.target,
            blob: options.container.as_deref().map(blob).transpose()?,
            tags: Tags::describing(&record.target, &version).with_those_of(&azure),
            progress: &Progress::new(&record.target),
        },
        id: VersionId {
            gallery: site.gallery.clone(),
            definition,
            version,
        },
        record,
        azure: &azure,
    };
    let published = release.run(&options.regions)?;
    publish_info::write(&artifact.folder, record, &azure, &published)?;
    Ok(published)
}

fn refuse_other_platforms(artifact: &Artifact) -> Result<(), Problem> {
    let (why, help) = match (artifact.record.platform, artifact.format()) {
        (Platform::Azure, DiskFormat::Vhd) => return Ok(()),
        (Platform::Container, _) | (_, DiskFormat::Oci) => (
            "is a root, which goes to a registry",
            "pass `--registry REGISTRY/REPOSITORY`",
        ),
        (Platform::Generic, _) => (
            "would not boot on Azure",
            "build it without `platform = \"generic\"`",
        ),
        (_, DiskFormat::Qcow2) => (
            "is a qcow2, which Azure does not take",
            "publish a VHD; `outputs` may list both",
        ),
    };
    Err(Problem::new(format!("this image of `{}` {why}", artifact.record.target)).help(help))
}

pub(super) fn refuse_substitutes(record: &Record, settings: &Settings) -> Result<(), Problem> {
    let has_own_base = settings.base.is_some() || settings.azure.base_image_id.is_some();
    let base = match &record.base {
        BaseUsed::Bootstrap { suite, .. } => Some(format!("a bootstrap of `{suite}`")),
        BaseUsed::CloudImage { source, .. } => Some(format!("`{source}`")),
        BaseUsed::Marketplace { .. } | BaseUsed::Gallery { .. } => None,
    };
    let base = base.filter(|_| has_own_base);
    let mut found = Vec::from_iter(
        base.map(|base| format!("its base is {base}, not the target's image on Azure")),
    );
    let local = record.components.iter().filter(|component| component.local);
    found.extend(local.map(|component| format!("`{}` is a local file", component.name)));
    if found.is_empty() {
        return Ok(());
    }
    let problem = Problem::new(format!(
        "`{}` was built with local substitutes",
        record.target
    ));
    let problem = found.into_iter().fold(problem, Problem::help);
    Err(problem.help("`--allow-substitutes` publishes it all the same"))
}

impl Release<'_> {
    fn run(&self, regions: &Regions) -> Result<Published> {
        let id = &self.id;
        let earlier = self.earlier()?;
        let kept = earlier.as_ref().filter(|it| !it.has_never_served());
        let (version, upload) = match kept {
            Some(version) => (self.finish(version, regions)?, self.shipment.fill_blob(id)?),
            None => self.create(regions, earlier.as_ref())?,
        };
        if latest::is_withdrawn(&version) {
            let message = format!("version {} is withdrawn, so it is not `latest`", id.version);
            report::warning(&Problem::new(message).help("`vhd release restore` brings it back"));
        }
        Ok(Published {
            target: self.record.target.clone(),
            image_version: id.version.clone(),
            id: id.clone(),
            kubernetes_version: self.record.kubernetes_version.clone(),
            vhd_url: self.shipment.blob.as_ref().map(Blob::url),
            regions: Regions::of(&version),
            end_of_life: version.publishing_profile.end_of_life_date,
            created: kept.is_none(),
            upload,
        })
    }

    /// What an earlier run made of this same source, once Azure is done with it.
    fn earlier(&self) -> Result<Option<Version>> {
        let wanted = ImageVersion::parse(&self.id.version)?;
        let all = gallery::versions(&self.id.gallery, &self.id.definition)?;
        let taken = Vec::from_iter(all.iter().filter_map(|it| versions::read(&it.name)));
        let is_wanted = |it: &&Version| {
            versions::read(&it.name)
                .is_some_and(|it| versions::rank(&it) == versions::rank(&wanted))
        };
        let Some(found) = all.iter().find(is_wanted) else {
            return Ok(None);
        };
        ensure!(
            found.tags.get(tags::SOURCE) == Some(self.shipment.identity),
            "`{}` has another image as version {wanted}; the next free version is {next}\n\
             An image carries its version, so build it again with `--image-version {next}`",
            self.id.definition,
            next = versions::next_free(&wanted, &taken)?,
        );
        gallery::find_settled(&self.id, self.shipment.progress)
    }

    /// Brings a version that may be in use to all its regions, in place.
    fn finish(&self, version: &Version, regions: &Regions) -> Result<Version> {
        let (id, progress) = (&self.id, self.shipment.progress);
        if version.serves() {
            progress.say(format!("{} is published already", id.version));
            let version = regions.extend(id, version, progress)?;
            self.note_service(&version)?;
            return Ok(version);
        }
        // This may be what releases it. A candidate that is gone had passed when the version was made.
        if let Source::Candidate(candidate) = self.shipment.source
            && gallery::find(candidate)?.is_some()
        {
            require_passed(candidate, progress)?;
        }
        let mended = regions.extend(id, version, progress);
        cancel::check()?;
        mended.map_err(|error| {
            anyhow!(
                "{error:#}\nIt may be in use, so it is not made anew. If it keeps failing and nothing \
                 uses it, run `az sig image-version delete --ids {id}`, and then this again"
            )
        })
    }

    /// So that no later run takes it for an attempt that came to nothing.
    fn note_service(&self, version: &Version) -> Result<()> {
        let served = Tags::default().with(tags::SERVED, tags::YES);
        // The release stands without it, and the next change to the version sets it too.
        if version.is_newly_serving()
            && let Err(error) = served.merge_into(&self.id)
        {
            cancel::check()?;
            let message = format!("the tag `{}` is not up to date: {error:#}", tags::SERVED);
            let help = "run this again, with a role that allows Microsoft.Resources/tags/write";
            report::warning(&Problem::new(message).help(help));
        }
        Ok(())
    }

    /// `stillborn` is an earlier attempt that has never served. It has to go, since a version's
    /// source cannot be changed.
    fn create(
        &self,
        regions: &Regions,
        stillborn: Option<&Version>,
    ) -> Result<(Version, Option<Upload>)> {
        let (id, image) = (&self.id, &self.record.image);
        let Shipment { site, progress, .. } = self.shipment;
        let own = match self.shipment.source {
            Source::Candidate(candidate) => {
                require_passed(candidate, progress)?;
                definition::traits_of(candidate)?
            }
            Source::Vhd(_) => Traits::new(image, self.azure),
        };
        let wanted = Definition::of_releases(&id.definition, image, self.azure);
        let wanted = wanted.with_plan(own.plan.clone());
        let definition = wanted.examine(&site.gallery)?;
        let delivered = self.shipment.deliver(&own, &definition.traits)?;
        definition.ensure(site, self.azure, progress)?;
        if stillborn.is_some() {
            progress.say("deleting an earlier attempt, which reached no region");
            gallery::on_version("delete", id).run()?;
        }

        let mut tags = self.shipment.tags.clone();
        tags = tags.with(tags::SOURCE, self.shipment.identity);
        tags = tags.with(tags::SERVED, tags::NO);
        if let Some(commit) = &self.record.commit {
            let is_dirty = (self.record.uncommitted.iter()).any(|files| files.count > 0);
            let mark = if is_dirty { "-dirty" } else { "" };
            tags = tags.with("vhd-commit", &format!("{commit}{mark}"));
        }
        if let Some(release) = &self.record.kubernetes_version {
            tags = tags.with(tags::KUBERNETES, &format!("v{release}"));
        }
        if let Some(stillborn) = stillborn {
            tags = tags.over(&stillborn.tags);
        }
        let is_withdrawn = stillborn.is_some_and(latest::is_withdrawn);
        let end_of_life = versions::end_of_life(chrono::Utc::now().date_naive());
        let create = gallery::on_version("create", id)
            .flag("--location", &site.location)
            .flag("--end-of-life-date", end_of_life)
            .optional("--exclude-from-latest", is_withdrawn.then_some(true))
            // `az` is about to change this default, and `vhd gc` could then delete no release.
            .flag("--block-deletion-before-end-of-life", false)
            .flag("--allow-replicated-location-deletion", false)
            .switch("--no-wait");
        let is_confidential = definition.traits.is(security::CONFIDENTIAL);
        let create =
            (regions.with_those_of(stillborn)).add_to(create, &site.location, is_confidential);
        progress.say(format!(
            "creating version {} of `{}`",
            id.version, id.definition
        ));
        let version = match tags.add_to(delivered.add_to(create)).run() {
            Ok(()) => gallery::settled(id, progress)?,
            // The request may have got through, or another image may have taken the version.
            Err(error) => self.earlier()?.ok_or(error)?,
        };
        self.note_service(&version)?;
        version.require_whole(id)?;
        Ok((version, delivered.upload))
    }
}

fn require_passed(candidate: &VersionId, progress: &Progress) -> Result<()> {
    match gallery::require_candidate(candidate, progress)?
        .tags
        .get(tags::TEST)
    {
        Some(tags::PASSED) => Ok(()),
        Some(tags::FAILED) => bail!("the candidate `{candidate}` failed its test"),
        _ => bail!("the candidate `{candidate}` has not been tested; run `vhd test` on its build"),
    }
}
