//! One run of Packer: some stages of a plan, as a list of operations for the guest's runner.

use crate::image::version::ImageVersion;
use crate::plan::Plan;
use crate::plan::files::File;
use crate::plan::steps::{Action, Step};
use crate::workspace::content::Content;
use crate::workspace::manifest::Reboot;
use anyhow::{Context, Result};
use serde::Serialize;
use std::collections::BTreeSet;
use std::ops::Range;

/// What the guest's `record` operation leaves for the host.
pub const RECORDS: [&str; 3] = ["image-version", "image-bom.json", "release-notes.txt"];
/// It leaves this too, which becomes the SBOM.
pub const INVENTORY: &str = "inventory.tsv";

pub struct Recipe<'a> {
    pub plan: &'a Plan,
    /// The plan's, as the build's inputs have them.
    pub files: &'a [File],
    pub version: &'a ImageVersion,
    /// Indices into the plan's stages.
    pub stages: Range<usize>,
    pub measures_size: bool,
}

/// Operations that one connection runs. Each provisioner costs a process and several round
/// trips, so a segment ends only where Packer itself must act.
#[derive(Debug, Default, Serialize)]
pub struct Segment {
    /// Such as `unpack:os` or `step:packages`; the runners in `packer/guest/` list them.
    pub operations: Vec<String>,
    /// Uploaded just before.
    pub secrets: BTreeSet<String>,
    pub may_reboot: bool,
    /// Downloaded just after, from the runner's `out` folder.
    pub downloads: Vec<String>,
}

impl<'a> Recipe<'a> {
    pub fn whole(plan: &'a Plan, files: &'a [File], version: &'a ImageVersion) -> Self {
        Self {
            plan,
            files,
            version,
            stages: 0..plan.stages.len(),
            measures_size: true,
        }
    }

    /// It ends in an image, and not in a layer.
    pub fn is_last(&self) -> bool {
        self.stages.end == self.plan.stages.len()
    }

    /// Its stages that have anything to upload. The plan's last carries the records' script.
    pub fn stage_names(&self) -> impl Iterator<Item = &'a str> {
        let plan = self.plan;
        let has_work = move |&index: &usize| {
            let name = &plan.stages[index].name;
            index + 1 == plan.stages.len()
                || plan.files.iter().any(|file| file.stage == *name)
                || plan.folders.iter().any(|folder| folder.stage == *name)
                || plan.steps.iter().any(|step| step.stage == *name)
        };
        self.stages
            .clone()
            .filter(has_work)
            .map(|index| plan.stages[index].name.as_str())
    }

    /// The files of `stage`, each with its content.
    pub fn files_of(&self, stage: &str) -> Result<Vec<(&'a File, Content)>> {
        let with_content = |file: &'a File| {
            let missing = || format!("`{}` was not generated", file.from);
            Ok((file, file.content.clone().with_context(missing)?))
        };
        let files = self.files.iter().filter(|file| file.stage == stage);
        files.map(with_content).collect()
    }

    /// The paths of the empty folders of `stage`.
    pub fn folders_of(&self, stage: &str) -> Vec<&'a str> {
        let folders = self.plan.folders.iter().filter(|it| it.stage == stage);
        folders.map(|folder| folder.to.as_str()).collect()
    }

    pub fn segments(&self) -> Vec<Segment> {
        let mut done = Vec::new();
        let mut open = Segment::default();
        if self.plan.builder.has_own_kernel {
            open.operations.push("boot".to_owned());
        }
        let mut is_recorded = !self.is_last();
        for stage in self.stage_names() {
            open.operations.push(format!("unpack:{stage}"));
            for step in self.plan.steps.iter().filter(|step| step.stage == stage) {
                if step.generalizes && !is_recorded {
                    done.push(self.record(std::mem::take(&mut open)));
                    is_recorded = true;
                }
                open.operations.push(operation(step));
                open.secrets.extend(step.secrets.iter().cloned());
                if matches!(step.action, Action::Reboot { .. }) {
                    open.may_reboot = true;
                    done.push(std::mem::take(&mut open));
                }
            }
        }
        if !is_recorded {
            done.push(self.record(std::mem::take(&mut open)));
        }
        if self.is_last() {
            // `seal` searches the disk for every secret.
            open.secrets = self.secrets();
            open.operations.push("seal".to_owned());
        }
        if self.plan.builder.makes_disk {
            open.operations.push("park".to_owned());
        }
        done.push(open);
        done
    }

    pub fn secrets(&self) -> BTreeSet<String> {
        let stages: Vec<&str> = self.stage_names().collect();
        let steps = self
            .plan
            .steps
            .iter()
            .filter(|step| stages.contains(&step.stage.as_str()));
        steps
            .flat_map(|step| step.secrets.iter().cloned())
            .collect()
    }

    /// A download step sets its file aside in the guest, where a layer keeps it until now.
    fn record(&self, mut segment: Segment) -> Segment {
        let downloads = self
            .plan
            .steps
            .iter()
            .filter(|step| matches!(step.action, Action::Download(_)));
        segment.operations.push("record".to_owned());
        segment.downloads = RECORDS.map(str::to_owned).into();
        segment.downloads.push(INVENTORY.to_owned());
        segment.downloads.extend(downloads.map(downloaded_name));
        segment
    }
}

pub fn downloaded_name(step: &Step) -> String {
    format!("step-{}", step.name)
}

fn operation(step: &Step) -> String {
    let verb = match step.action {
        Action::Script { .. } => "step",
        Action::Reboot {
            reboot: Reboot::Always,
        } => "reboot",
        Action::Reboot {
            reboot: Reboot::IfRequired,
        } => "reboot-if-required",
        Action::Download(_) => "download",
    };
    format!("{verb}:{}", step.name)
}
