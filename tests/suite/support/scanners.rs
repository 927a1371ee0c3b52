//! Databases of invented advisories for the real grype and trivy, and builds that are only records.

use super::{Outcome, Project, read_json, repository};
use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

pub const SCANNERS: [&str; 2] = ["grype", "trivy"];

impl Project {
    /// Makes the folder `db`, which both scanners are set to use as it is. `advisories.py` has the
    /// form of a line.
    pub fn with_advisories(self, advisories: &str) -> Self {
        let folder = self.path("db").display().to_string();
        let project = self
            .env("GRYPE_DB_CACHE_DIR", &folder)
            .env("GRYPE_DB_AUTO_UPDATE", "false")
            .env("GRYPE_CHECK_FOR_APP_UPDATE", "false")
            .env("TRIVY_CACHE_DIR", &folder)
            .env("TRIVY_SKIP_DB_UPDATE", "true");
        project.database("db", 0, advisories);
        project
    }

    pub fn database(&self, folder: &str, age_days: i64, advisories: &str) {
        self.write(&format!("{folder}/advisories"), advisories);
        let built =
            (Utc::now() - TimeDelta::days(age_days)).to_rfc3339_opts(SecondsFormat::Secs, true);
        let script = r#"python3 "$0" "$1" "$2" <"$1/advisories" && GRYPE_DB_CACHE_DIR=$1 grype db import "$1/vulnerability.db""#;
        let writer = repository("tests/fixtures/advisories.py");
        let mut bash = self.bash(
            &["-c", script, writer.to_str().unwrap(), folder, &built],
            &[],
        );
        Outcome::of(bash.env("GRYPE_CHECK_FOR_APP_UPDATE", "false")).succeeds();
    }

    /// The records of a build, as the first release wrote them. `os` is `ID VERSION`. A line of
    /// `contents` is `deb` or `rpm` with a name, a version and perhaps a source, or else the type
    /// of an entry with a name, a version and perhaps a path.
    pub fn with_early_build(self, folder: &str, os: &str, contents: &str) -> Self {
        let (id, release) = os.split_once(' ').unwrap();
        let mut components =
            vec![json!({ "type": "operating-system", "name": id, "version": release })];
        for line in contents.lines().filter(|it| !it.trim().is_empty()) {
            let words = Vec::from_iter(line.split_whitespace().chain(["", ""]));
            let (kind, name, version, more) = (words[0], words[1], words[2], words[3]);
            let mut entry =
                json!({ "bom-ref": line, "type": kind, "name": name, "version": version });
            if ["deb", "rpm"].contains(&kind) {
                let upstream = if more.is_empty() { "" } else { "&upstream=" };
                let purl = format!(
                    "pkg:{kind}/{id}/{name}@{version}?arch=amd64&distro={id}-{release}{upstream}{more}"
                );
                (entry["type"], entry["purl"]) =
                    ("library".into(), purl.replace('+', "%2B").into());
            } else {
                entry["evidence"] = json!({ "occurrences": [{ "location": more }] });
            }
            components.push(entry);
        }
        let mut record = read_json(repository(
            "tests/fixtures/released/builds/local/build.json",
        ));
        record["outputs"] = json!({});
        let sbom = json!({ "bomFormat": "CycloneDX", "components": components });
        self.file(&format!("{folder}/build.json"), record.to_string())
            .file(&format!("{folder}/sbom.cdx.json"), sbom.to_string())
            .file(&format!("{folder}/release-notes.txt"), "Kernels: 6.1\n")
    }

    /// The JSON of a scan that ends with `code`.
    #[track_caller]
    pub fn scan(&self, flags: &str, code: i32) -> Value {
        let outcome = self.vhd(&format!("scan {flags} --format json"));
        serde_json::from_str(&outcome.exits(code, &[]).stdout).unwrap()
    }
}

/// `ID PACKAGE` of each, sorted, without the `CVE-2099-` that all ids start with.
pub fn pairs(findings: &Value) -> Vec<String> {
    let pair = |it: &Value| {
        format!(
            "{} {}",
            it["id"].as_str().unwrap(),
            it["package"].as_str().unwrap()
        )
    };
    let all = findings.as_array().unwrap().iter().map(pair);
    let mut all = Vec::from_iter(all.map(|it| it.replace("CVE-2099-", "")));
    all.sort();
    all
}
