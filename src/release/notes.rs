//! A build's release notes with its scan. `release-notes.txt` itself has a recorded digest, and stays as it is.

use crate::host::{digest, files};
use crate::image::artifact::Artifact;
use crate::image::sbom;
use crate::report::{self, Problem};
use crate::scan::outcome::{JSON_NAME, Outcome};
use anyhow::Result;
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Notes {
    notes: String,
    scan: Option<Outcome>,
}

impl Notes {
    pub fn of(build: &Artifact) -> Result<Self> {
        let saved = build.folder.join(JSON_NAME);
        let has_scan = saved.exists() && !build.record.outputs.contains_key(JSON_NAME);
        let notes = build.folder.join("release-notes.txt");
        Ok(Self {
            notes: files::read_text(&notes, &notes.display().to_string())?
                .text
                .clone(),
            scan: has_scan.then(|| read_scan(&saved)).transpose()?,
        })
    }

    pub fn to_text(&self) -> String {
        let scan = self.scan.as_ref().map(Outcome::to_text);
        let scan = scan
            .as_deref()
            .unwrap_or("This image has not been scanned.");
        let notes = report::plain(self.notes.trim_end());
        format!("{notes}\n=== Vulnerabilities Begin\n{scan}\n=== Vulnerabilities End")
    }
}

fn read_scan(path: &Path) -> Result<Outcome> {
    let refuse = |why: String| {
        Problem::new(format!("`{}` {why}", path.display())).help("run `vhd scan --save` again")
    };
    let scan: Outcome = serde_json::from_slice(&fs_err::read(path)?)
        .map_err(|error| refuse(format!("is not the result of a scan: {error}")))?;
    if scan.sbom_sha256 != digest::of_file(&path.with_file_name(sbom::FILE_NAME))? {
        return Err(refuse("is the scan of another SBOM".to_owned()).into());
    }
    Ok(scan)
}
