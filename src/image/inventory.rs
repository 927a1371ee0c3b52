//! `inventory.tsv`: what a guest found on its own disk, just before it was generalised.

use anyhow::{Context, Result, bail};

#[derive(Debug, Default)]
pub struct Inventory {
    pub system: System,
    pub packages: Vec<Package>,
    pub files: Vec<File>,
    pub images: Vec<Image>,
    /// Windows updates.
    pub updates: Vec<String>,
    pub disk_used_bytes: Option<u64>,
}

#[derive(Debug, Default)]
pub struct System {
    pub id: String,
    pub version: String,
    pub description: String,
}

#[derive(Debug)]
pub struct Package {
    /// `deb` or `rpm`.
    pub format: String,
    pub name: String,
    pub version: String,
    pub arch: String,
    pub source: String,
}

/// A component's file, or the folder that its archive was unpacked to.
#[derive(Debug)]
pub struct File {
    pub component: String,
    pub version: String,
    pub path: String,
    /// For a folder, that of the archive.
    pub sha256: String,
}

#[derive(Debug)]
pub struct Image {
    pub reference: String,
    pub digest: String,
}

impl Inventory {
    pub fn parse(text: &str) -> Result<Self> {
        let mut inventory = Self::default();
        for (index, line) in text.lines().enumerate() {
            let added = inventory.add(&line.split('\t').collect::<Vec<_>>());
            added.with_context(|| format!("line {} of the guest's inventory", index + 1))?;
        }
        if inventory.system.id.is_empty() {
            bail!("the guest's inventory names no operating system");
        }
        Ok(inventory)
    }

    fn add(&mut self, fields: &[&str]) -> Result<()> {
        match *fields {
            [""] => {}
            ["os", id, version, description] => {
                self.system = System {
                    id: id.into(),
                    version: version.into(),
                    description: description.into(),
                };
            }
            [format @ ("deb" | "rpm"), name, version, arch, source] => {
                self.packages.push(Package {
                    format: format.into(),
                    name: name.into(),
                    version: version.into(),
                    arch: arch.into(),
                    source: source.into(),
                })
            }
            ["file" | "folder", component, version, path, sha256] => self.files.push(File {
                component: component.into(),
                version: version.into(),
                path: path.into(),
                sha256: sha256.to_lowercase(),
            }),
            ["image", reference, digest] => self.images.push(Image {
                reference: reference.into(),
                digest: digest.into(),
            }),
            ["update", name] => self.updates.push(name.into()),
            ["disk", used] => self.disk_used_bytes = Some(used.trim().parse()?),
            _ => bail!("`{}` is not understood", fields.join(" ")),
        }
        Ok(())
    }
}
