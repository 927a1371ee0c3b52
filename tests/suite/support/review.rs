//! Small workspaces and git histories, for the tests of `vhd lint` and `vhd diff`.

use super::{Outcome, Project, repository};
use std::process::Command;

const MANIFEST: &str = "vhdbuilder/vhd.toml";

/// Five targets and no files, so that a test sees only its own.
pub fn small_workspace() -> Project {
    Project::with_manifest(
        r#"format = 1
targets = ["ubuntu-24.04-gen2", "ubuntu-24.04-gen2-arm64", "azurelinux-3-gen2", "acl-gen2", "windows-2022-gen2"]
os.ubuntu.family = "linux"
os.azurelinux.family = "linux"
os.acl.family = "linux"
os.windows.family = "windows"
"#,
    )
}

/// A copy of this repository's own workspace.
pub fn copy_of_builtin() -> Project {
    let project = Project::empty();
    let mut copy = Command::new("cp");
    copy.arg("-R")
        .args(["parts", "vhdbuilder"].map(repository))
        .arg(project.path(""));
    Outcome::of(&mut copy).succeeds();
    project
}

impl Project {
    pub fn with_toml(self, more: &str) -> Self {
        self.write(MANIFEST, format!("{}\n{more}\n", self.read(MANIFEST)));
        self
    }

    /// Maps `parts/NAME` to `/opt/ours/NAME` for the targets that `when` selects.
    pub fn with_part(self, name: &str, when: &str, text: &str) -> Self {
        let folder = if when.contains("windows") {
            "C:/ours"
        } else {
            "/opt/ours"
        };
        self.file(&format!("parts/{name}"), text)
            .with_toml(&format!(
                "[[file]]\nfrom = \"parts/{name}\"\nto = \"{folder}/{name}\"\nwhen = {{ {when} }}"
            ))
    }

    #[track_caller]
    pub fn replace(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "no `{old}` in {path}");
        self.write(path, text.replace(old, new));
    }

    /// Commits everything, to a new repository if there is none.
    pub fn committed(self) -> Self {
        for args in [
            "init --quiet",
            "add --all",
            "commit --quiet --message change",
        ] {
            self.git(args);
        }
        self
    }

    pub fn git(&self, args: &str) -> String {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]);
        git.args(args.split(' ')).current_dir(self.path(""));
        Outcome::of(git.env("GIT_CONFIG_GLOBAL", "/dev/null"))
            .succeeds()
            .stdout
    }

    /// Each finding of `vhd lint --quick` as `RULE FILE:LINE`. Checks that the exit code agrees.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let outcome = self.vhd("lint --quick --format json");
        let found: Vec<serde_json::Value> =
            serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        outcome.exits(
            found.iter().any(|one| one["severity"] == "error").into(),
            &[],
        );
        let text = |one: &serde_json::Value, key| one[key].as_str().unwrap().to_owned();
        found
            .iter()
            .map(|one| {
                format!(
                    "{} {}:{}",
                    text(one, "rule"),
                    text(one, "file"),
                    one["line"]
                )
            })
            .collect()
    }
}
