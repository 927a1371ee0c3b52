use super::arguments::{Output, PlanArgs, VersionArgs, builder_flag};
use super::like::LikeArgs;
use crate::builder::local::layers::{self, Forecast};
use crate::builder::{self, local::fastest};
use crate::image::version::ImageVersion;
use crate::plan::declared::Declared;
use crate::plan::pins;
use crate::plan::steps::{Action, Step};
use crate::plan::{Capabilities, Plan};
use crate::report::{self, Origin};
use crate::workspace::manifest::Reboot;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

/// Show one target's settings, files and steps, and where each came from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd plan ubuntu-24.04-gen2 --builder azure")]
pub struct Args {
    /// A name or SKU
    target: String,

    /// By default the one that `build` would choose here, or else `azure`
    #[arg(long, value_parser = builder_flag())]
    builder: Option<&'static Capabilities>,

    #[command(flatten)]
    versions: VersionArgs,

    #[command(flatten)]
    like: LikeArgs,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct View<'a> {
    target: &'a str,
    fingerprint: String,
    image_version: Option<&'a str>,
    #[serde(flatten)]
    plan: &'a Plan,
    origins: &'a BTreeMap<String, Origin>,
    layers: Vec<Forecast>,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix_of(directory, &args.plan.release, |matrix| {
        let target = &matrix.select_one(&args.target)?.target;
        let options = args.like.apply(args.plan.options()?)?;
        let plan_for = |builder| Plan::new(matrix, target, builder, &options);
        let plan = args.builder.map_or_else(|| fastest(plan_for), plan_for)?;
        let plan = match builder::require_suitable(&plan) {
            Err(problem) if args.builder.is_some() => return Err(problem.into()),
            Err(_) => plan_for(matrix.release_builder)?,
            Ok(()) => plan,
        };
        pins::review([&plan], &options.let_go)?;
        if let Some(refusal) = plan.refusal {
            return Err(refusal.into());
        }
        if let Err(problem) = plan.require_supported() {
            report::warning(&problem);
        }
        crate::plan::components::report_warnings(matrix.workspace, [&plan])?;
        let version = args.versions.read(matrix)?.find(&plan)?;
        let version = version.as_ref().map(ImageVersion::as_str);
        let view = View {
            target: &target.name,
            fingerprint: plan.fingerprint()?,
            image_version: version,
            layers: layers::forecast(&plan, version)?,
            plan: &plan.without_tokens(),
            origins: &plan.origins,
        };
        let text = describe(&view)?;
        args.output.print(&view, || text)
    })
}

fn describe(view: &View<'_>) -> Result<String> {
    let plan = view.plan;
    let version = view.image_version.unwrap_or("not given");
    let heading = format!(
        "{} with {}\nimage version: {version}\nfingerprint: {}\nprovisioner: {}",
        view.target, plan.builder, view.fingerprint, plan.provisioner.origin
    );
    let values = serde_json::to_value(&plan.settings)?;
    let settings = plan.origins.iter().map(|(name, origin)| {
        let value = name.split('.').fold(&values, |table, key| &table[key]);
        vec![
            name.clone(),
            abbreviate(value.to_string()),
            origin.to_string(),
        ]
    });
    let files = plan.files.iter().map(|file| {
        let note = if file.generate.is_some() {
            " (generated)"
        } else {
            ""
        };
        let from = format!("{}{note}", file.from);
        vec![
            file.to.clone(),
            file.mode.to_string(),
            file.stage.clone(),
            from,
            file.origin.to_string(),
        ]
    });
    let files = files.chain(plan.folders.iter().map(|folder| {
        vec![
            format!("{}/", folder.to),
            crate::plan::files::Folder::MODE.to_string(),
            folder.stage.clone(),
            folder.from.clone(),
            folder.origin.to_string(),
        ]
    }));
    let steps = plan.steps.iter().map(|step| {
        vec![
            step.name.clone(),
            step.stage.clone(),
            action(step),
            step.origin.to_string(),
        ]
    });
    let layers = view.layers.iter().map(|layer| {
        let state = layer
            .reason
            .as_ref()
            .map_or("cached".to_owned(), |why| format!("to build: {why}"));
        vec![layer.stage.clone(), state]
    });
    let mut sections = vec![
        heading,
        report::table(&["SETTING", "VALUE", "SET AT"], settings),
        report::table(&["FILE", "MODE", "STAGE", "FROM", "MAPPED AT"], files),
        report::table(&["STEP", "STAGE", "DOES", "DECLARED AT"], steps),
        super::components::as_table(&plan.components),
    ];
    if !plan.declared.is_empty() {
        let rows = plan.declared.iter().map(declaration);
        sections.push(report::table(&["DECLARED", "NAME", "DETAILS", "AT"], rows));
    }
    if !view.layers.is_empty() {
        sections.push(report::table(&["LAYER", "STATE"], layers));
    }
    Ok(sections.join("\n\n"))
}

fn declaration(Declared { what, origin, .. }: &Declared) -> Vec<String> {
    let details = what.details.iter().filter(|(key, _)| *key != "key_sha256");
    let details = Vec::from_iter(details.map(|(key, value)| format!("{key} = {value}")));
    let kind = what.kind.noun().to_owned();
    vec![
        kind,
        what.name.clone(),
        details.join(", "),
        origin.to_string(),
    ]
}

fn abbreviate(value: String) -> String {
    const WIDTH: usize = 72;
    match value.char_indices().nth(WIDTH) {
        Some((cut, _)) => format!("{}...", &value[..cut]),
        None => value,
    }
}

fn action(step: &Step) -> String {
    let action = match &step.action {
        Action::Script { script, .. } => script.as_deref().unwrap_or("inline script").to_owned(),
        Action::Reboot {
            reboot: Reboot::Always,
        } => "reboot".to_owned(),
        Action::Reboot {
            reboot: Reboot::IfRequired,
        } => "reboot if required".to_owned(),
        Action::Download(download) => format!("download {}", download.from),
    };
    match step.secrets.as_slice() {
        [] => action,
        secrets => format!("{action} (secrets: {})", secrets.join(", ")),
    }
}
