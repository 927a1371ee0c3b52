//! The order of stages, and after which a local build may keep the disk.

use super::steps::Step;
use crate::report::Problem;
use crate::workspace::Workspace;
use serde::Serialize;

const ONLY_STAGE: &str = "main";

#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub name: String,
    pub layer: bool,
}

/// The workspace's stages, and the name of the default one.
pub(super) fn declared(workspace: &Workspace) -> Result<(Vec<Stage>, String), Problem> {
    let mut stages: Vec<Stage> = Vec::new();
    let mut author_of_last = None;
    let index = |stages: &[Stage], name: &str| {
        let names = || stages.iter().map(|stage| &stage.name);
        let found = names().position(|known| known == name);
        found.ok_or_else(|| Problem::unknown("stage", name, names()))
    };
    for entry in workspace.entries(|manifest| &manifest.stages) {
        if let Ok(existing) = index(&stages, &entry.name.0) {
            stages[existing].layer = entry.layer;
            continue;
        }
        let author = entry.document.author;
        let position = match &entry.before {
            Some(next) => index(&stages, &next.0).map_err(|p| p.at(&entry.origin()))?,
            None if *author_of_last.get_or_insert(author) < author => stages.len() - 1,
            None => stages.len(),
        };
        let name = entry.name.0.clone();
        stages.insert(
            position,
            Stage {
                name,
                layer: entry.layer,
            },
        );
    }
    if stages.is_empty() {
        stages.push(Stage {
            name: ONLY_STAGE.to_owned(),
            layer: false,
        });
    }
    let mut documents = workspace.documents.iter().rev();
    let default = match documents.find_map(|doc| Some((doc, doc.manifest.default_stage.as_ref()?)))
    {
        Some((doc, name)) => index(&stages, &name.0).map_err(|p| p.at(&doc.origin(name)))?,
        None => stages.len() - 1,
    };
    let default = stages[default].name.clone();
    Ok((stages, default))
}

/// No layer holds a secret, a stamp or a generalised system, and none is kept for files alone.
pub(super) fn resolve(declared: &[Stage], steps: &[Step]) -> Vec<Stage> {
    let mut may_keep = true;
    let mut stages = declared.to_vec();
    for (index, stage) in stages.iter_mut().enumerate() {
        let own = || steps.iter().filter(|step| step.stage == stage.name);
        may_keep &= index + 1 < declared.len()
            && own().all(|step| step.secrets.is_empty() && !step.generalizes);
        stage.layer &= may_keep && own().next().is_some();
    }
    stages
}
