//! A vendor's signed repositories of apt and rpm, on loopback.

use super::server::{Server, ok, response};
use super::{Outcome, Project, repository};
use std::process::Command;

/// Users, a template and units, which every Linux takes.
pub const WITHOUT_PACKAGES: &str = r#"
[[user]]
name = "agent"
system = true
home = "/var/lib/agent"

[[user]]
name = "operator2"
uid = 1500
groups = ["agent"]

[[file]]
content = "image={{image_version}} os={{os}}\n"
template = true
to = "/etc/agent.conf"
owner = "agent"
mode = "0600"

[[file]]
content = "[Service]\nType=oneshot\nRemainAfterExit=yes\nUser=agent\nExecStart=/bin/cat /etc/agent.conf\n[Install]\nWantedBy=multi-user.target\n"
to = "/etc/systemd/system/reader.service"

[[unit]]
name = "reader"

[[unit]]
name = "fstrim.timer"
state = "masked"
"#;

/// The server has the repositories as they were at first below this folder.
pub const SNAPSHOT: &str = "20260105T000000Z";

pub struct Vendor {
    pub files: Project,
    pub server: Server,
}

impl Vendor {
    pub fn start() -> Self {
        Self::publishing(&["1.0"])
    }

    /// It offers 1.0 at first.
    pub fn with_later_versions() -> Self {
        Self::publishing(&["1.0", "1.0_2.0", "2.0", "1.0_1.0+b1"])
    }

    fn publishing(versions: &[&str]) -> Self {
        let files = Project::empty().file("offered", "1.0");
        let folder = files.path("");
        let mut make = Command::new(repository("tests/fixtures/vendor.sh"));
        Outcome::of(make.args(versions).current_dir(&folder)).succeeds();
        let server = Server::start(move |path, _| {
            let offered = std::fs::read_to_string(folder.join("offered")).unwrap();
            let file = match path.strip_prefix(&format!("/{SNAPSHOT}/")) {
                Some(rest) => folder.join("1.0").join(rest),
                None => folder.join(offered).join(&path[1..]),
            };
            match std::fs::read(file) {
                Ok(bytes) => ok(bytes),
                Err(_) => response("404 Not Found", "", ""),
            }
        });
        Self { files, server }
    }

    pub fn offer(&self, versions: &str) {
        self.files.write("offered", versions);
    }

    /// Those, with its repository and package. `folder` is `debian` or `rpm`, and `key` is `key.asc` or `key.gpg`.
    pub fn declarations(&self, folder: &str, key: &str) -> String {
        format!(
            "{WITHOUT_PACKAGES}\n[[repository]]\nname = 'vendor'\nurl = '{}'\nsuite = 'stable'\nkey = '{key}'\n\
             [[install]]\npackages = ['vendor-agent=1.0-1']\n[[unit]]\nname = 'vendor-agent'\n\
             [[user]]\nname = 'member'\nsystem = true\ngroups = ['vendor']\n",
            self.server.url(&format!("/{folder}"))
        )
    }

    pub fn give_keys(&self, project: &Project) {
        for key in ["key.asc", "key.gpg"] {
            project.write(key, std::fs::read(self.files.path(key)).unwrap());
        }
    }
}
