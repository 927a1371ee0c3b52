//! `vhd fetch --into`: builds an image from nothing, and keeps its records and all that it downloads.

use super::Task;
use crate::builder::job::Options;
use crate::fetch::{Keeper, Kept};
use crate::host::cancel;
use crate::host::files::Staging;
use crate::image::earlier::KEPT_LIST;
use crate::image::record::{self, Record};
use crate::image::sbom;
use crate::image::version::ImageVersion;
use crate::packer::recipe::RECORDS;
use crate::plan::Plan;
use crate::report::{self, Problem};
use anyhow::Result;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// A kept folder while it is filled, beside its place.
pub struct Filling {
    staging: Staging,
    destination: PathBuf,
}

impl Filling {
    pub fn start(destination: &Path) -> Result<Self> {
        let is_empty = destination
            .read_dir()
            .is_ok_and(|mut it| it.next().is_none());
        if destination.exists() && !is_empty {
            let what = match destination.join(KEPT_LIST).exists() {
                true => "holds what another build used",
                false => "is not an empty folder",
            };
            let message = format!("`{}` {what}", destination.display());
            return Err(Problem::new(message).help("name a new folder").into());
        }
        let filling = Self {
            staging: Staging::beside(destination)?,
            destination: std::path::absolute(destination)?,
        };
        Keeper::start(&filling.folder())?;
        Ok(filling)
    }

    pub fn folder(&self) -> PathBuf {
        self.staging.path().join("kept")
    }

    /// `plan` must have been made to fill `folder`.
    pub fn finish(self, plan: Plan, version: ImageVersion, options: Options) -> Result<Record> {
        let options = Options {
            out: self.staging.folder("out")?,
            ..options
        };
        let earlier = plan.pins.as_ref().and_then(|pins| pins.earlier.clone());
        let job = super::job(plan, version, &options)?;
        job.check(&options)?;
        let image = job.run(&options)?;
        // The folder stands for the earlier build, and not for this repeat of it.
        let records = earlier.as_ref().map_or(&image.folder, |it| &it.folder);
        let optional = RECORDS.into_iter().filter(|it| records.join(it).exists());
        for name in optional.chain([record::FILE_NAME, sbom::FILE_NAME]) {
            fs_err::copy(records.join(name), self.folder().join(name))?;
        }
        for host in Kept::open(&self.folder())?.unseen_hosts() {
            let message = format!(
                "what a step took from `{host}` with HTTPS, a login or a secret is not kept"
            );
            report::warning(&Problem::new(message).help(
                "a build from the folder needs that host; declare the download as a `[[component]]`",
            ));
        }
        for entry in WalkDir::new(self.folder()) {
            fs_err::File::open(entry?.path())?.sync_all()?;
        }
        cancel::check()?;
        // Unlike an exchange, this fails if another has filled the place meanwhile.
        fs_err::rename(self.folder(), &self.destination)?;
        Ok(image.record)
    }
}
