//! What `--like`, the lock and a kept folder give while a vendor publishes 2.0 and withdraws 1.0.

use super::vendor::Vendor;
use super::{Project, VERSION, read_json};
use serde_json::{Value, json};

pub struct Story<'a> {
    pub project: &'a Project,
    pub vendor: &'a Vendor,
    pub target: &'a str,
}

/// The vendor's repository for `debian` or `rpm`, and its package in no particular version.
pub fn declarations(vendor: &Vendor, folder: &str) -> String {
    format!(
        "[[repository]]\nname = 'vendor'\nurl = '{}'\nsuite = 'stable'\nkey = 'key.asc'\n\
         [[install]]\npackages = ['vendor-agent']\n",
        vendor.server.url(&format!("/{folder}"))
    )
}

impl Story<'_> {
    fn line(&self, out: &str, flags: &str) -> String {
        let target = self.target;
        format!("build {target} --image-version {VERSION} --builder nspawn --out {out} {flags}")
    }

    /// Gives the version of the vendor's package, and what differs from the earlier build. Only the records stay.
    #[track_caller]
    pub fn build(&self, out: &str, flags: &str) -> (String, Value) {
        let record = self.project.json(&self.line(out, flags))[0].take();
        let folder = self.project.path(out).join(self.target).join(VERSION);
        fs_err::remove_file(folder.join(format!("{}.vhd", self.target))).unwrap();
        let sbom = read_json(folder.join("sbom.cdx.json"));
        let mut entries = sbom["components"].as_array().unwrap().iter();
        let agent = entries.find(|it| it["name"] == "vendor-agent").unwrap();
        let version = agent["version"].as_str().unwrap().to_owned();
        (version, record["like"]["differences"].clone())
    }

    #[track_caller]
    pub fn fails(&self, flags: &str, phrases: &[&str]) -> String {
        let outcome = self.project.vhd(&self.line("failed", flags));
        assert!(!self.project.path("failed").join(self.target).exists());
        outcome.exits(1, phrases).stderr
    }

    /// Builds into `first`, and has the vendor publish 2.0. Gives the flag for that build.
    pub fn begin(&self) -> String {
        assert_eq!(self.build("first", "").0, "1.0-1");
        self.vendor.offer("1.0_2.0");
        let like = format!("--like first/{}", self.target);
        assert_eq!(self.build("again", &like), as_it_was());
        let let_go = format!("{like} --let-go vendor-agent");
        assert_eq!(self.build("fixed", &let_go), fixed());
        like
    }

    pub fn tell_whole(&self) {
        let (project, like) = (self.project, self.begin());
        let lock = format!("lock --packages first/{}", self.target);
        project.vhd(&lock).succeeds();
        assert_eq!(self.build("locked", "--locked").0, "1.0-1");
        project.vhd("lock --packages none").succeeds();
        let keep = format!("fetch {like} --builder nspawn --into 'kept folder'");
        let said = project.vhd(&keep).succeeds().stderr;
        assert!(!said.contains("is not kept"), "{said}");

        let first = format!("first/{}/{VERSION}/build.json", self.target);
        assert_eq!(project.read("kept folder/build.json"), project.read(&first));

        self.vendor.offer("2.0");
        let withdrawn = ["no longer have 1 of", "vendor-agent 1.0-1 (now 2.0-1)"];
        let said = self.fails(&format!("{like} --no-cache"), &withdrawn);
        assert!(!said.contains("declared-packages"), "{said}");

        let asked = self.vendor.server.requests().len();
        fs_err::remove_dir_all(project.path(".cache")).unwrap();
        let kept = "--like 'kept folder'";
        assert_eq!(
            self.build("late", &format!("{kept} --offline")),
            as_it_was()
        );
        assert_eq!(self.vendor.server.requests().len(), asked);
        let let_go = format!("{kept} --let-go vendor-agent");
        assert_eq!(self.build("late-fixed", &let_go), fixed());
    }
}

fn as_it_was() -> (String, Value) {
    ("1.0-1".to_owned(), json!([]))
}

pub fn fixed() -> (String, Value) {
    let change =
        json!({ "kind": "package", "name": "vendor-agent", "from": "1.0-1", "to": "2.0-1" });
    ("2.0-1".to_owned(), json!([change]))
}
