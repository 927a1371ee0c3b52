//! What `vhd build` tells a pipeline about the images that it made.

use crate::image::artifact::Artifact;
use crate::image::record::Record;
use crate::report::{markdown, pipeline};
use anyhow::Result;

pub fn tell_pipeline(results: &[Result<Artifact>]) -> Result<()> {
    if let [Ok(Artifact { folder, record, .. })] = results {
        pipeline::set_output("VHD_BUILD_FOLDER", &folder.to_string_lossy());
        pipeline::set_output("VHD_VERSION", &record.image_version);
        pipeline::set_output("VHD_FINGERPRINT", &record.fingerprint);
    }
    let mut records = results.iter().flatten().map(|image| &image.record);
    records.try_for_each(|record| pipeline::summary(&record.target, &page(record)))
}

fn page(record: &Record) -> String {
    let mut page = markdown::text(&format!(
        "Version {}, built with {} in {:.0} s.",
        record.image_version, record.builder, record.seconds
    ));
    page += "\n\n";
    for warning in &record.trace.warnings {
        page += &format!("**Warning:** {}\n\n", markdown::text(warning));
    }
    if let Some((sentence, rows)) = super::like::summary(record) {
        page += &format!(
            "**Like an earlier build:** {}.\n\n",
            markdown::text(&sentence)
        );
        if !rows.is_empty() {
            page += &(markdown::table(&super::like::COLUMNS, rows) + "\n");
        }
    }
    let steps = record.trace.steps.iter().map(|step| {
        let seconds = if step.cached {
            "cached".to_owned()
        } else {
            format!("{:.1}", step.seconds)
        };
        vec![step.name.clone(), seconds]
    });
    page + &markdown::table(&["Step", "Seconds"], steps)
}
