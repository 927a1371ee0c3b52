//! What `vhd publish` makes of a build with uncommitted changes.

use super::released::{add_build, workspace};
use serde_json::{Value, json};

/// The next check, which this build fails. So no test here gets as far as Azure.
const GOES_ON: &str = "local substitutes";

fn publish(setting: &str, commit: Value, uncommitted: Value) -> String {
    let project = workspace("standalone").with_toml(setting);
    let (folder, mut record) = add_build(&project, "local");
    record["commit"] = commit;
    if !uncommitted.is_null() {
        record["uncommitted"] = uncommitted;
    }
    project.write(&format!("{folder}/build.json"), record.to_string());
    project
        .vhd(&format!("publish {folder}"))
        .exits(2, &[])
        .stderr
}

#[test]
fn uncommitted_changes_are_a_warning_or_by_a_setting_an_error() {
    let dirty = json!({ "count": 3, "paths": ["parts/a"] });
    let clean = json!({ "count": 0, "paths": [] });
    for (commit, files, why, warns) in [
        (json!("ab"), dirty, "changes to `parts/a` and 2 more", true),
        (json!("ab"), Value::Null, "does not say whether", false),
        (Value::Null, Value::Null, "has no commit", false),
    ] {
        let said = publish("", commit.clone(), files.clone());
        assert!(said.contains(GOES_ON), "{said}");
        assert_eq!(said.contains("commit"), warns, "{said}");
        assert_eq!(said.contains(why), warns, "{said}");
        let said = publish("[publish]\nrequire_commit = true", commit, files);
        assert!(said.contains(why) && said.contains("vhd.toml:"), "{said}");
        assert!(!said.contains(GOES_ON), "{said}");
    }
    let said = publish("[publish]\nrequire_commit = true", json!("ab"), clean);
    assert!(said.contains(GOES_ON) && !said.contains("commit"), "{said}");
}
