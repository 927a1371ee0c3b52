//! What the plan of a container tells the host that will run it.

use super::Plan;
use super::files::File;
use crate::image::root::{self, Label};
use crate::report::Problem;
use crate::workspace::settings::Platform;
use anyhow::Result;

impl Plan {
    pub fn is_container(&self) -> bool {
        self.settings.platform == Platform::Container
    }

    /// Why `vhd machine` could not run this container.
    pub(super) fn refusal_as_root(&self) -> Option<Problem> {
        let machine = self.settings.machine.as_ref()?;
        if self.provisioner.entry.config.is_none() {
            let why = "names no `config`, and a container has nothing that reads custom data";
            return Some(self.provisioner.problem(why));
        }
        if machine.health.trim().is_empty() {
            let message = format!(
                "`{}` is a container without `machine.health`",
                self.target.name
            );
            return Some(self.problem_with("container", message));
        }
        let path = machine.keep.iter().find(|path| !path.starts_with('/'))?;
        Some(self.problem_with("machine.keep", format!("`{path}` is not an absolute path")))
    }

    /// `files` stand for the plan's.
    pub fn root_label(&self, files: &[File], version: &str, bytes: u64) -> Result<Label> {
        let lines_in = |folder: &str| -> Result<Vec<String>> {
            let mut text = String::new();
            let is_read = |file: &&File| file.to.starts_with(folder) && file.to.ends_with(".conf");
            for content in files.iter().filter(is_read).flat_map(|file| &file.content) {
                content.with_reader(|reader| Ok(reader.read_to_string(&mut text).map(drop)?))?;
                text.push('\n');
            }
            let lines = text.lines().map(str::trim);
            let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
            Ok(lines.map(str::to_owned).collect())
        };
        let (provisioner, versions) = (&self.provisioner.entry, self.component_versions());
        Ok(Label {
            format: root::FORMAT,
            target: self.target.name.clone(),
            image_version: version.to_owned(),
            bytes,
            command: provisioner.command.clone(),
            config: provisioner.config.clone().unwrap_or_default(),
            needs: provisioner.components.clone(),
            components: Vec::from_iter(versions.into_iter().map(|(a, b)| (a.into(), b.into()))),
            modules: lines_in("/etc/modules-load.d/")?,
            sysctls: lines_in("/etc/sysctl.d/")?,
            machine: self.settings.machine.clone().unwrap_or_default(),
        })
    }
}
