//! An image's checks as one Bash script, which runs the same over SSH and through Azure's Run
//! Command, and the reading of what it prints.

use super::{Check, windows};
use crate::host::random_hex;
use crate::image::record::Record;
use crate::packer::bundle::{self, Bundle};
use crate::plan::checks::{self, Check as Planned};
use crate::plan::matrix::Matrix;
use crate::plan::{Plan, Scope, facts, steps};
use crate::workspace::content::Content;
use crate::workspace::manifest::Family;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::collections::BTreeMap;

type Variables = BTreeMap<String, String>;

const NO_KERNEL: &str = "it needs the image's own kernel";

pub struct Script {
    pub text: String,
    names: Vec<String>,
    /// Proves that the output is this script's, and that the script reached its end.
    nonce: String,
    /// The name of the check that it did.
    ending: &'static str,
}

impl Script {
    pub fn new(matrix: &Matrix<'_>, record: &Record, plan: &Plan) -> Result<Self> {
        let mut checks = Vec::from(against_record(record));
        checks.extend(of_workspace(matrix, plan, false)?);
        Self::of(record, &checks, "finished")
    }

    /// For a container. Also gives the checks that it leaves out.
    pub fn native(matrix: &Matrix<'_>, record: &Record, plan: &Plan) -> Result<(Self, Vec<Check>)> {
        let all = against_record(record)
            .into_iter()
            .chain(of_workspace(matrix, plan, false)?);
        let (left_out, mut checks): (Vec<_>, Vec<_>) = all.partition(|check| check.needs_kernel);
        for check in &mut checks {
            check
                .env
                .insert(facts::NATIVE.to_owned(), NO_KERNEL.to_owned());
        }
        let skipped = left_out
            .iter()
            .map(|check| Check::skipped(&check.name, NO_KERNEL));
        Ok((Self::of(record, &checks, "finished")?, skipped.collect()))
    }

    /// The checks with `on_node`, if there are any.
    pub fn for_node(matrix: &Matrix<'_>, record: &Record, plan: &Plan) -> Result<Option<Self>> {
        let checks = of_workspace(matrix, plan, true)?;
        let script = (!checks.is_empty()).then(|| Self::of(record, &checks, "node-finished"));
        script.transpose()
    }

    fn of(record: &Record, checks: &[Planned], ending: &'static str) -> Result<Self> {
        let names: Vec<String> = checks.iter().map(|check| check.name.clone()).collect();
        let nonce = random_hex(16)?;
        if record.image.family == Family::Windows {
            let checks = checks.iter().map(
                |Planned {
                     name, script, env, ..
                 }| {
                    let variables = facts(record).into_iter().chain(env.clone());
                    (name.as_str(), script, variables.collect())
                },
            );
            let text = windows::text(record, checks, &nonce)?;
            return Ok(Self {
                text,
                names,
                nonce,
                ending,
            });
        }

        let lasting = || record.files.iter().filter(|file| !file.transient);
        let sums: String = lasting()
            .map(|file| format!("{}  {}\n", file.sha256, file.to))
            .collect();
        let modes: String = lasting()
            .map(|file| format!("{:o} {}\n", file.mode.0, file.to))
            .collect();
        let mut files = vec![
            (
                "build.json".to_owned(),
                Content::new(serde_json::to_vec(record)?),
            ),
            ("sums".to_owned(), Content::new(sums)),
            ("modes".to_owned(), Content::new(modes)),
        ];
        for Planned {
            name, script, env, ..
        } in checks
        {
            let mut variables = facts(record);
            variables.extend(env.clone());
            files.push((format!("checks/{name}/script"), script.clone()));
            files.push((format!("checks/{name}/env"), bundle::variables(&variables)));
        }
        let archive = Bundle::of(
            files
                .into_iter()
                .map(|(path, content)| (path, 0o600, content)),
        )
        .to_tar_gz()?;

        let call = |together: &[Planned]| {
            let names = Vec::from_iter(together.iter().map(|check| &*check.name));
            format!("check {}\n", names.join(" "))
        };
        let groups = checks.chunk_by(|one, next| one.side_by_side && next.side_by_side);
        let calls: String = groups.map(call).collect();
        let (runner, archive) = (include_str!("runner.sh"), BASE64_STANDARD.encode(archive));
        let text = format!(
            "{runner}\nbase64 -d <<<{archive} | tar --extract --gzip --touch --directory \"$FOLDER\" || exit\n\
             {calls}echo \"vhd-checked {nonce} $REPORTED\"\n"
        );
        Ok(Self {
            text,
            names,
            nonce,
            ending,
        })
    }

    /// Silence is a failure: each check must report, and the script must say that it finished.
    pub fn judge(&self, output: &str) -> Vec<Check> {
        let mut checks: Vec<Check> = output.lines().filter_map(parse_line).collect();
        let ending = format!("vhd-checked {} {}", self.nonce, checks.len());
        let has_reported = |name: &String| checks.iter().any(|check| check.name == *name);
        let is_whole = output.lines().any(|line| line.trim_end() == ending)
            && self.names.iter().all(has_reported);
        let failure = (!is_whole).then(|| {
            let tail = crate::host::process::last_lines(output.as_bytes(), 5);
            format!("the guest did not report every check; it ended with:\n{tail}")
        });
        checks.push(Check::new(self.ending, failure, 0.0));
        checks
    }
}

pub fn parse_line(line: &str) -> Option<Check> {
    let mut words = line.strip_prefix("vhd-check ")?.splitn(4, ' ');
    let (verdict, milliseconds, name) = (
        words.next()?,
        words.next()?.parse::<u32>().ok()?,
        words.next()?,
    );
    if verdict == "skip" {
        return Some(Check::skipped(name, words.next().unwrap_or_default()));
    }
    let failure = (verdict != "pass").then(|| words.next().unwrap_or_default().to_owned());
    Some(Check::new(name, failure, f64::from(milliseconds) / 1000.0))
}

fn against_record(record: &Record) -> [Planned; 2] {
    let (files, stamps) = match record.image.family {
        Family::Linux => (include_str!("files.sh"), include_str!("stamps.sh")),
        Family::Windows => (windows::FILES, windows::STAMPS),
    };
    let bom = record
        .outputs
        .get("image-bom.json")
        .map(|bom| ("BOM_SHA256".to_owned(), bom.sha256.clone()));
    let planned = |name: &str, script: &str, env| Planned {
        name: name.to_owned(),
        script: Content::new(script),
        env,
        needs_kernel: false,
        side_by_side: true,
    };
    [
        planned("files", files, Variables::new()),
        planned("stamps", stamps, Variables::from_iter(bom)),
    ]
}

fn facts(record: &Record) -> Variables {
    let pis = record.pis.as_ref().map_or("", |pis| &pis.name);
    let mut facts = Variables::from(facts::of(
        &record.image,
        &record.sku,
        &record.builder,
        record.platform,
    ));
    facts.insert(
        steps::IMAGE_VERSION.to_owned(),
        record.image_version.clone(),
    );
    facts.insert(facts::PIS.to_owned(), pis.to_owned());
    facts
}

fn of_workspace(matrix: &Matrix<'_>, of: &Plan, on_node: bool) -> Result<Vec<Planned>> {
    let scope = Scope {
        matrix,
        workspace: matrix.workspace,
        target: &of.target,
        builder: of.builder,
    };
    checks::for_test(&scope, on_node)
}

#[cfg(test)]
mod tests {
    use super::Script;

    #[test]
    fn only_a_whole_report_from_this_run_passes() {
        let script = Script {
            text: String::new(),
            names: vec!["a".to_owned(), "b".to_owned()],
            nonce: "n".to_owned(),
            ending: "finished",
        };
        let passes = |output: &str| script.judge(output).iter().all(|check| check.passed);
        let both = "vhd-check pass 1 a \nvhd-check pass 2 b \n";
        assert!(passes(&format!("{both}vhd-checked n 2")));
        for output in [
            "",
            both,
            &format!("{both}vhd-checked other 2"),
            &format!("{both}vhd-checked n 3"),
            "vhd-check pass 1 a \nvhd-checked n 1",
            "vhd-check pass 1 a \nvhd-check fail 2 b why\nvhd-checked n 2",
        ] {
            assert!(!passes(output), "{output}");
        }
    }
}
