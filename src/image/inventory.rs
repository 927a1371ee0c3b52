//! `inventory.tsv`: what a guest found on its own disk, just before it was generalised.

use anyhow::{Context, Result, bail};

#[derive(Debug, Default)]
pub struct Inventory {
    pub system: System,
    pub packages: Vec<Package>,
    pub files: Vec<File>,
    pub images: Vec<Image>,
    pub go_modules: Vec<GoModule>,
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

#[derive(Clone, Debug)]
pub struct Package {
    /// `deb` or `rpm`.
    pub format: String,
    pub name: String,
    pub version: String,
    pub arch: String,
    /// The name of a deb's source package, or the file name of an rpm's.
    pub source: String,
    /// Only a deb has one.
    pub source_version: Option<String>,
}

/// A line of the build information in one of a component's programs.
#[derive(Debug)]
pub struct GoModule {
    pub component: String,
    pub component_version: String,
    pub program: String,
    /// It is the program's own module, and no dependency.
    pub is_main: bool,
    pub name: String,
    pub version: String,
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
            [
                format @ ("deb" | "rpm"),
                name,
                version,
                arch,
                source,
                ref rest @ ..,
            ] if rest.len() <= 1 => self.packages.push(Package {
                format: format.into(),
                name: name.into(),
                version: version.into(),
                arch: arch.into(),
                source: source.into(),
                source_version: rest.first().map(|it| it.to_string()),
            }),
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
            [
                "go",
                component,
                component_version,
                program,
                role,
                name,
                version,
            ] => self.go_modules.push(GoModule {
                component: component.into(),
                component_version: component_version.into(),
                program: program.into(),
                is_main: role == "mod",
                name: name.into(),
                version: version.into(),
            }),
            ["update", name] => self.updates.push(name.into()),
            ["disk", used] => self.disk_used_bytes = Some(used.trim().parse()?),
            _ => bail!("`{}` is not understood", fields.join(" ")),
        }
        Ok(())
    }
}
