use super::arguments::Format;
use crate::azure::garbage::{self, Due, Item, State};
use crate::azure::site::{Account, SiteArgs};
use crate::plan::azure_names::{NAME, VersionId};
use crate::workspace::azure::Azure;
use crate::{plan, report};
use anyhow::{Result, ensure};
use chrono::TimeDelta;
use std::collections::BTreeSet;
use std::path::Path;

/// List what builds have left on Azure, and delete it on request
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd gc --delete")]
pub struct Args {
    /// Delete what is due
    #[arg(long)]
    delete: bool,

    /// Only the resource groups made under this `VHD_RUN_ID`, whatever their age
    #[arg(long, value_name = "ID", conflicts_with_all = ["group_hours", "candidate_days"])]
    run: Option<String>,

    /// How long temporary resource groups are kept; at least 6, since a build may take that long
    #[arg(long, value_name = "N", default_value = "12", value_parser = clap::value_parser!(u16).range(6..))]
    group_hours: u16,

    /// How long candidates are kept
    #[arg(long, value_name = "N", default_value = "7", value_parser = clap::value_parser!(u16).range(1..))]
    candidate_days: u16,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    args.run.iter().try_for_each(|run| NAME.check(run))?;
    super::with_matrix(directory, |matrix| {
        let mut sites = Vec::new();
        for row in &matrix.rows {
            let settings = plan::azure::settings_of(matrix.workspace, &row.target)?;
            sites.push(args.site.apply(&settings.azure)?);
        }
        let mut items = find(args, &sites)?;
        let is_due = |item: &&mut Item| args.delete && item.state == State::Due;
        for item in items.iter_mut().filter(is_due) {
            item.state = match item.delete().inspect_err(report::error) {
                Ok(()) => State::Deleted,
                Err(_) => State::Failed,
            };
        }
        print(&items, args.format)?;
        let failed = items
            .iter()
            .filter(|item| item.state == State::Failed)
            .count();
        ensure!(failed == 0, "{failed} could not be deleted");
        Ok(())
    })
}

/// In every subscription that a target is built in, and in its gallery if it names one.
fn find(args: &Args, sites: &[Azure]) -> Result<Vec<Item>> {
    let named: BTreeSet<_> = sites.iter().map(|site| &site.subscription).collect();
    let (mut for_builds, mut for_galleries) = (BTreeSet::new(), BTreeSet::new());
    for subscription in named {
        let id = Account::sign_in(subscription.as_deref())?.id;
        for site in sites
            .iter()
            .filter(|site| site.subscription == *subscription)
        {
            for_galleries.insert(
                site.gallery_subscription
                    .as_ref()
                    .unwrap_or(&id)
                    .to_lowercase(),
            );
        }
        for_builds.insert(id);
    }
    let due = match &args.run {
        Some(run) => Due::OfRun(run.clone()),
        None => Due::OlderThan(TimeDelta::hours(args.group_hours.into())),
    };
    let mut items = Vec::new();
    for subscription in &for_builds {
        items.extend(garbage::groups(subscription, &due)?);
    }
    let is_in_a_gallery_of_ours = |id: &VersionId| {
        let fits = |named: &Option<String>, own: &str| {
            named.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(own))
        };
        sites.iter().any(|site| {
            fits(&site.gallery, &id.gallery.name) && fits(&site.resource_group, &id.gallery.group)
        })
    };
    let due = Due::OlderThan(TimeDelta::days(args.candidate_days.into()));
    for subscription in for_galleries.iter().filter(|_| args.run.is_none()) {
        items.extend(garbage::candidates(
            subscription,
            &due,
            is_in_a_gallery_of_ours,
        )?);
    }
    Ok(items)
}

fn print(items: &[Item], format: Format) -> Result<()> {
    if format == Format::Json {
        return report::json(&items);
    }
    if items.is_empty() {
        report::note("nothing is left over");
        return Ok(());
    }
    let row = |item: &Item| {
        let state = format!("{:?}", item.state).to_lowercase();
        vec![
            state,
            item.kind.to_owned(),
            item.name.clone(),
            item.reason.clone(),
        ]
    };
    report::data(report::table(
        &["STATE", "KIND", "NAME", "WHY"],
        items.iter().map(row),
    ))?;
    if items.iter().any(|item| item.state == State::Due) {
        report::note("`--delete` deletes what is due");
    }
    Ok(())
}
