//! The one archive of a stage: its files under their final paths, and its steps.

use super::packer_file;
use super::recipe::Recipe;
use crate::plan::files::{Folder, LINUX_STAGING};
use crate::plan::network::GUEST_GATEWAY_PORT;
use crate::plan::steps::{Action, IMAGE_VERSION, Step};
use crate::workspace::content::Content;
use anyhow::Result;
use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

/// By path in the guest.
pub struct Bundle(BTreeMap<String, Item>);

struct Item {
    mode: u32,
    /// `USER[:GROUP]`. tar gives the file to root if the guest has no such name yet.
    owner: Option<String>,
    /// Only an empty folder is listed, and has none.
    content: Option<Content>,
}

impl Item {
    fn of_root(mode: u32, content: Option<Content>) -> Self {
        Self {
            mode,
            owner: None,
            content,
        }
    }
}

impl Bundle {
    /// From paths, modes and contents.
    pub fn of(files: impl Iterator<Item = (String, u32, Content)>) -> Self {
        let item = |(path, mode, content)| (path, Item::of_root(mode, Some(content)));
        Self(files.map(item).collect())
    }

    pub fn for_linux(recipe: &Recipe<'_>, stage: &str) -> Result<Self> {
        let plan = recipe.plan;
        let mut bundle = Self(BTreeMap::new());
        for (file, content) in recipe.files_of(stage)? {
            let item = Item {
                mode: file.mode.0,
                owner: file.owner.clone().map(|owner| owner.0),
                content: Some(content),
            };
            bundle.0.insert(file.to.clone(), item);
        }
        for folder in recipe.folders_of(stage) {
            bundle
                .0
                .insert(folder.to_owned(), Item::of_root(Folder::MODE.0, None));
        }
        for step in plan.steps.iter().filter(|step| step.stage == stage) {
            let mut add = |name: &str, mode, content| {
                bundle.stage(&format!("steps/{}/{name}", step.name), mode, content);
            };
            match &step.action {
                Action::Script { content, .. } => {
                    add("script", 0o755, content.clone());
                    add("env", 0o644, variables(&step_variables(recipe, step)));
                    add("secrets", 0o644, Content::new(step.secrets.join(" ")));
                    let minutes = step.timeout_minutes.unwrap_or(0);
                    add("minutes", 0o644, Content::new(minutes.to_string()));
                }
                Action::Download(download) => add("path", 0o644, Content::new(&download.from)),
                Action::Reboot { .. } => {}
            }
        }
        bundle.stage("env", 0o644, variables(&shared_variables(recipe)));
        bundle.stage(
            "trace.sh",
            0o644,
            Content::new(packer_file("guest/linux/trace.sh")?),
        );
        // Only the last run records, and it may do so before its last stage is unpacked.
        if recipe.is_last() && recipe.stage_names().next() == Some(stage) {
            bundle.stage(
                "record/script",
                0o755,
                Content::new(packer_file("guest/linux/record.sh")?),
            );
            let size = match recipe.measures_size {
                true => packer_file("guest/linux/size.sh")?,
                false => "",
            };
            bundle.stage("size/size.sh", 0o644, Content::new(size));
            let lasting = recipe.files.iter().filter(|file| !file.transient);
            let lasting = String::from_iter(lasting.map(|file| format!("{}\0", file.to)));
            bundle.stage("lasting", 0o644, Content::new(lasting));
            bundle.stage("record/env", 0o644, variables(&record_variables(recipe)));
            if let Some(epoch) = plan.source_date_epoch {
                let script = packer_file("guest/linux/clamp.sh")?;
                bundle.stage("vhd-clamp/script", 0o644, Content::new(script));
                bundle.stage("vhd-clamp/epoch", 0o644, Content::new(epoch.to_string()));
            }
        }
        Ok(bundle)
    }

    fn stage(&mut self, path: &str, mode: u32, content: Content) {
        self.0.insert(
            format!("{LINUX_STAGING}/{path}"),
            Item::of_root(mode, Some(content)),
        );
    }

    /// Equal bundles give equal bytes.
    pub fn write_tar(&self, path: &Path) -> Result<()> {
        Ok(self
            .pack(BufWriter::new(fs_err::File::create(path)?))?
            .flush()?)
    }

    pub fn to_tar_gz(&self) -> Result<Vec<u8>> {
        Ok(self
            .pack(flate2::write::GzEncoder::new(
                Vec::new(),
                flate2::Compression::best(),
            ))?
            .finish()?)
    }

    fn pack<W: Write>(&self, writer: W) -> Result<W> {
        let mut archive = tar::Builder::new(writer);
        for (
            to,
            Item {
                mode,
                owner,
                content,
            },
        ) in &self.0
        {
            let mut header = tar::Header::new_gnu();
            header.set_mode(*mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            if let Some(owner) = owner {
                let (user, group) = owner.split_once(':').unwrap_or((owner, owner));
                header.set_username(user)?;
                header.set_groupname(group)?;
            }
            let name = to.trim_start_matches('/');
            let Some(content) = content else {
                header.set_entry_type(tar::EntryType::Directory);
                header.set_size(0);
                archive.append_data(&mut header, name, std::io::empty())?;
                continue;
            };
            header.set_entry_type(tar::EntryType::Regular);
            header.set_size(content.size);
            content.with_reader(|bytes| Ok(archive.append_data(&mut header, name, bytes)?))?;
        }
        Ok(archive.into_inner()?)
    }
}

pub fn step_variables(recipe: &Recipe<'_>, step: &Step) -> BTreeMap<String, String> {
    let mut variables = step.env.clone();
    if step.gets_version {
        variables.insert(IMAGE_VERSION.to_owned(), recipe.version.to_string());
    }
    for (name, source) in &step.env_from {
        let value = match source.as_str() {
            IMAGE_VERSION => recipe.version.to_string(),
            _ => recipe.version.date.format("%y%m%d").to_string(),
        };
        variables.insert(name.clone(), value);
    }
    variables
}

/// For every step, and for the records.
fn shared_variables(recipe: &Recipe<'_>) -> BTreeMap<String, String> {
    let gateway = Some(format!("http://127.0.0.1:{GUEST_GATEWAY_PORT}"));
    let gateway = gateway.filter(|_| recipe.plan.builder.has_gateway);
    let mut variables = recipe.plan.network.guest_variables(gateway);
    variables.insert("VHD_STAGING".to_owned(), LINUX_STAGING.to_owned());
    variables
}

pub fn record_variables(recipe: &Recipe<'_>) -> BTreeMap<String, String> {
    BTreeMap::from([
        (IMAGE_VERSION.to_owned(), recipe.version.to_string()),
        ("VHD_SKU".to_owned(), recipe.plan.settings.sku.clone()),
    ])
}

/// Each `NAME=value` ends in NUL, so that no value needs quoting.
pub fn variables(variables: &BTreeMap<String, String>) -> Content {
    let pairs = variables
        .iter()
        .map(|(name, value)| format!("{name}={value}\0"));
    Content::new(pairs.collect::<String>())
}
