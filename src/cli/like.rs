//! The flags that hold a plan to an earlier build.

use crate::image::earlier::Earlier;
use crate::image::record::{Difference, Record};
use crate::plan::Options;
use crate::plan::pins::LetGo;
use crate::report::{self, Problem};
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct LikeArgs {
    /// Use the base, OS packages and downloads of this earlier build: its folder, with or without
    /// its disk. Repeat it for other targets
    #[arg(long, value_name = "BUILD")]
    like: Vec<PathBuf>,

    /// Take today's version of this pinned package or component, or of the `base`; a glob, repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    let_go: Vec<String>,
}

impl LikeArgs {
    pub fn apply(&self, mut options: Options) -> Result<Options> {
        for given in &self.like {
            let earlier = Earlier::read(given)?;
            let target = &earlier.record.target;
            if options.like.iter().any(|it| it.record.target == *target) {
                let message = format!("`--like` is given twice for `{target}`");
                return Err(Problem::new(message).into());
            }
            options.like.push(Arc::new(earlier));
        }
        options.let_go = LetGo::parse(&self.let_go)?;
        Ok(options)
    }
}

/// Without any, the targets of the earlier builds.
pub fn selectors(given: &[String], options: &Options) -> Vec<String> {
    match given.is_empty() {
        true => Vec::from_iter(options.like.iter().map(|it| it.record.target.clone())),
        false => given.to_vec(),
    }
}

pub const COLUMNS: [&str; 4] = ["Kind", "Name", "Was", "Is"];

/// A sentence, and a row for each difference. `None` unless the image was built like another.
pub fn summary(record: &Record) -> Option<(String, Vec<Vec<String>>)> {
    let like = record.like.as_ref()?;
    let sentence = match like.differences.len() {
        0 => "no recorded input differs".to_owned(),
        1 => "1 thing differs".to_owned(),
        count => format!("{count} things differ"),
    };
    let sentence = format!("{sentence} from the build of {}", like.image_version);
    Some((sentence, like.differences.iter().map(row).collect()))
}

pub fn tell(record: &Record) {
    let Some((sentence, rows)) = summary(record) else {
        return;
    };
    report::note(format!("{}: {sentence}", record.target));
    if !rows.is_empty() {
        report::note(report::table(&["KIND", "NAME", "WAS", "IS"], rows));
    }
}

fn row(difference: &Difference) -> Vec<String> {
    let digest = report::pattern("([0-9a-f]{12})[0-9a-f]{52}");
    let [from, to] = [&difference.from, &difference.to].map(|side| {
        let text = side.as_deref().unwrap_or("-");
        digest.replace_all(text, "$1").into_owned()
    });
    vec![difference.kind.clone(), difference.name.clone(), from, to]
}
