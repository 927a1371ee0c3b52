//! Makes a plan's generated files, by running the workspace's own commands on the host.

use crate::builder::job::Digests;
use crate::host::process::{self, Program};
use crate::host::{digest, files};
use crate::image::version::ImageVersion;
use crate::plan::files::{File, Generator};
use crate::plan::steps::IMAGE_VERSION;
use crate::plan::{Plan, epoch, facts};
use crate::workspace::content::{Content, Reading};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The digests of the files that generators' commands name: the program, and any in the workspace.
pub fn programs(plan: &Plan, root: &Path) -> Result<Digests> {
    let mut digests = Digests::new();
    for (name, path) in named_files(plan, root) {
        let key = format!("`{name}`, which a generator uses");
        digests.insert(key, digest::of_file(&path)?);
    }
    Ok(digests)
}

/// The paths of those files, by the words that name them.
pub fn named_files(plan: &Plan, root: &Path) -> BTreeMap<String, PathBuf> {
    let mut files = BTreeMap::new();
    let generated = || plan.files.iter().filter(|file| file.generate.is_some());
    for generator in generated().flat_map(|file| &file.generate) {
        let on_path = generator.command.first().filter(|it| !it.contains('/'));
        let on_path = on_path.and_then(|name| Some((name.clone(), process::find(name)?)));
        // A shell's command is one argument of many words.
        let words = generator.command.iter().flat_map(|argument| {
            let apart = argument.replace([';', '|', '&', '<', '>', '(', ')', '='], " ");
            let inner = shlex::split(&apart).unwrap_or_default();
            inner.into_iter().chain([argument.clone()])
        });
        let named = words.map(|word| (word.clone(), root.join(word)));
        for (name, path) in named.chain(on_path) {
            let is_output = generated().any(|file| root.join(&file.from) == path);
            if path.is_file()
                && !is_output
                && (!name.starts_with('/') || name == generator.command[0])
            {
                files.insert(name, path);
            }
        }
    }
    files
}

/// `files`, each with its content. `scratch` must outlive them.
pub fn files(
    plan: &Plan,
    mut files: Vec<File>,
    version: &ImageVersion,
    root: &Path,
    scratch: &Path,
) -> Result<Vec<File>> {
    let mut made: BTreeMap<(String, Vec<String>), Content> = BTreeMap::new();
    for file in &mut files {
        if let Some(template) = file.template.take() {
            file.set_content(template.fill(version.as_str())?);
        }
        let Some(generator) = &file.generate else {
            continue;
        };
        let key = (file.from.clone(), generator.command.clone());
        let content = match made.get(&key) {
            Some(content) => content.clone(),
            None => {
                let copy = scratch.join(made.len().to_string());
                run(plan, version, root, file, generator, &copy)?;
                Content::read_file(&file.from, &copy, Reading::Verbatim)?
            }
        };
        made.insert(key, content.clone());
        file.set_content(content);
    }
    Ok(files)
}

fn run(
    plan: &Plan,
    version: &ImageVersion,
    root: &Path,
    file: &File,
    generator: &Generator,
    copy: &Path,
) -> Result<()> {
    // Targets that build side by side would write their architectures over each other.
    let _turn = files::lock_existing(root)?;
    let output = root.join(&file.from);
    fs_err::create_dir_all(output.parent().unwrap_or(root))?;
    // `make` would keep the last target's result, whatever its architecture and version.
    // A file with no inputs may be one that the user supplies, and stays.
    if !generator.inputs.is_empty() && output.is_file() {
        fs_err::remove_file(&output)?;
    }
    let (program, args) = generator
        .command
        .split_first()
        .context("the command is empty")?;
    let program = if program.contains('/') {
        root.join(program)
    } else {
        program.into()
    };
    let purpose = format!("generate `{}` ({})", file.from, file.origin);
    let program = Program::new(&purpose, program, args).within(root);
    facts::of(
        &plan.target,
        &plan.settings.sku,
        plan.builder.name,
        plan.settings.platform,
    )
    .into_iter()
    .chain(source_date_epoch(plan))
    .fold(program, |program, (name, value)| program.env(name, value))
    .env(IMAGE_VERSION, version.as_str())
    .env("VHD_OUTPUT", &output)
    .run()?;
    ensure!(
        output.is_file(),
        "cannot {purpose}: its command did not write that file"
    );
    fs_err::copy(output, copy)?;
    Ok(())
}

/// The plan's, or else the one that its steps get.
fn source_date_epoch(plan: &Plan) -> Option<(String, String)> {
    let mut written = plan.settings.env.iter();
    let written = written.find(|(name, value)| name.0 == epoch::VARIABLE && !value.0.is_empty());
    let given = plan.source_date_epoch.map(|seconds| seconds.to_string());
    let value = given.or(written.map(|(_, value)| value.0.clone()))?;
    Some((epoch::VARIABLE.to_owned(), value))
}
