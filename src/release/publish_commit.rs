//! Whether a build's commit tells all that went into it.

use crate::image::record::Record;
use crate::report::{self, Problem};
use crate::workspace::Workspace;

/// Warns of uncommitted changes. If the workspace requires a commit, not knowing is refused too.
pub fn judge(record: &Record, workspace: &Workspace) -> Result<(), Problem> {
    let requirement = workspace.documents.iter().rev().find_map(|document| {
        let setting = document.manifest.publish.require_commit.as_ref()?;
        Some((**setting).then(|| document.origin(setting)))
    });
    let changes = record.uncommitted.as_ref().and_then(|files| files.listed());
    let why = match (&changes, &record.commit, &record.uncommitted) {
        (Some(files), ..) => format!("was built with uncommitted changes to {files}"),
        (None, None, _) => "has no commit in its record".to_owned(),
        (None, _, None) => "has a record that does not say whether all was committed".to_owned(),
        (None, Some(_), Some(_)) => return Ok(()),
    };
    let problem = Problem::new(format!("`{}` {why}", record.target))
        .help("commit the workspace, and build it again with `--overwrite`");
    match requirement.flatten() {
        Some(origin) => return Err(problem.at(&origin)),
        None if changes.is_some() => report::warning(
            &problem.help("`require_commit = true` under `[publish]` refuses such a build"),
        ),
        None => {}
    }
    Ok(())
}
