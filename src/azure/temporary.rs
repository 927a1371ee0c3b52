//! Resource groups and gallery versions that are not meant to last.

use super::cli::Az;
use super::site::Site;
use super::tags::Tags;
use crate::host::random_hex;
use crate::report::{self, Problem};
use anyhow::Result;
use chrono::{Timelike, Utc};
use serde::de::IgnoredAny;

pub const GROUP_PREFIX: &str = "vhd-";
/// Below every release, whatever its OS.
pub const CANDIDATE_PREFIX: &str = "0.";
/// Leaves room for the rest, in the 90 characters of a group's name.
const LONGEST_TARGET_IN_A_NAME: usize = 60;

/// `0.YYYYMMDD.N`, where N is the second of the day and four random digits.
pub fn candidate_version() -> Result<String> {
    let now = Utc::now();
    let number = now.num_seconds_from_midnight() * 10_000 + getrandom::u32()? % 10_000;
    Ok(format!(
        "{CANDIDATE_PREFIX}{}.{number}",
        now.format("%Y%m%d")
    ))
}

/// A resource group with a new name. Dropping this deletes the group, even after Ctrl-C.
pub struct Group {
    pub subscription: String,
    pub name: String,
}

impl Group {
    /// For Packer to create. `purpose` is one short word.
    pub fn reserve(site: &Site, purpose: &str, target: &str) -> Result<Self> {
        let target = &target[..target.floor_char_boundary(LONGEST_TARGET_IN_A_NAME)];
        Ok(Self {
            subscription: site.account.id.clone(),
            name: format!("{GROUP_PREFIX}{purpose}-{target}-{}", random_hex(8)?),
        })
    }

    /// `tags` are [`Tags::temporary`].
    pub fn create(site: &Site, purpose: &str, target: &str, tags: &Tags) -> Result<Self> {
        let group = Self::reserve(site, purpose, target)?;
        about("create", &group.subscription, &group.name)
            .flag("--location", &site.location)
            .list("--tags", tags.arguments())
            .run()?;
        Ok(group)
    }

    /// A command on the resource `name` in this group.
    pub fn az(&self, purpose: &str, command: &str, name: &str) -> Az {
        Az::new(purpose, command)
            .flag("--subscription", &self.subscription)
            .flag("--resource-group", &self.name)
            .flag("--name", name)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Err(error) = delete_group(&self.subscription, &self.name) {
            let problem = Problem::new(format!("{error:#}"));
            report::warning(&problem.help("`vhd gc --delete` removes it later"));
        }
    }
}

/// Azure carries on by itself, so this does not wait. A group that is gone is no error.
pub fn delete_group(subscription: &str, name: &str) -> Result<()> {
    let delete = about("delete", subscription, name).despite_cancel();
    let delete = delete.switch("--yes").switch("--no-wait");
    delete.find::<IgnoredAny>().map(drop)
}

fn about(verb: &str, subscription: &str, name: &str) -> Az {
    Az::new(
        format!("{verb} the resource group `{name}`"),
        &format!("group {verb}"),
    )
    .flag("--subscription", subscription)
    .flag("--name", name)
}
