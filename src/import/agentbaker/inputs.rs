//! Which files of the checkout a recipe reads and writes, going by the paths that it names.

use crate::import::checkout::{self, Checkout};
use crate::import::image::Generator;
use anyhow::Result;
use std::collections::BTreeSet;

#[derive(PartialEq)]
enum Use {
    Enters,
    Writes,
    Names,
}

fn paths(commands: &str) -> Vec<(Use, String)> {
    let mut paths = Vec::new();
    let (mut folder, mut previous) = (String::new(), "");
    for word in commands.split(|c: char| c.is_whitespace() || "\"';=@".contains(c)) {
        let path = checkout::join(&folder, word.trim_end_matches('*')).filter(|p| !p.is_empty());
        match (previous, path) {
            _ if word.is_empty() => continue,
            _ if word == "popd" => folder.clear(),
            ("cd" | "pushd", path) => {
                folder = path.unwrap_or_default();
                paths.push((Use::Enters, folder.clone()));
            }
            ("-o" | ">" | "--output" | "--output-path", Some(path)) => {
                paths.push((Use::Writes, path))
            }
            (_, Some(path)) if word.contains(['/', '.']) => paths.push((Use::Names, path)),
            _ => {}
        }
        previous = word;
    }
    paths
}

pub fn outputs(commands: &str) -> Vec<String> {
    let written = paths(commands).into_iter();
    written
        .filter_map(|(how, path)| (how == Use::Writes).then_some(path))
        .collect()
}

/// The folders that the commands enter, the paths that they and their scripts name, and the Go
/// modules that those folders take from the checkout. The command is left to the caller.
pub fn of_commands(checkout: &Checkout, commands: &str, also: &[&str]) -> Result<Generator> {
    let outputs = outputs(commands);
    let mut roots: BTreeSet<String> = also.iter().map(ToString::to_string).collect();
    let mut modules = BTreeSet::new();
    for (how, path) in paths(commands) {
        if how == Use::Enters && !path.is_empty() {
            modules.extend(local_modules(checkout, &path)?);
        } else if path.ends_with(".sh") && how == Use::Names && checkout.has_file(&path) {
            let named = paths(&checkout.text(&path)?.text).into_iter();
            roots.extend(
                named
                    .filter(|(how, _)| *how == Use::Names)
                    .map(|(_, path)| path),
            );
        }
        if how != Use::Writes && !path.is_empty() {
            roots.insert(path);
        }
    }
    let mut generator = Generator::default();
    let all: Vec<&String> = roots.iter().chain(&modules).collect();
    for root in &all {
        if all.iter().any(|other| is_below(root, other)) {
            continue;
        }
        // What earlier builds left beside an output is no input either.
        let built = outputs
            .iter()
            .map(|output| match checkout::folder_of(output) {
                folder if is_below(folder, root) => folder,
                _ => output,
            });
        let built: Vec<&str> = built.filter(|path| is_below(path, root)).collect();
        for file in checkout.files(root)? {
            let is_built = built
                .iter()
                .any(|path| file == *path || is_below(&file, path));
            if is_built || (modules.contains(*root) && file.contains("/testdata/")) {
                continue;
            }
            generator.inputs.insert(match file.get(root.len() + 1..) {
                Some(below) if !built.is_empty() => match below.split_once('/') {
                    Some((folder, _)) => format!("{root}/{folder}"),
                    None => format!("{root}/*"),
                },
                _ => (*root).clone(),
            });
            generator.files.insert(file);
        }
    }
    Ok(generator)
}

fn is_below(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// What a Go module replaces with paths. Of the checkout's own module, only the top folders that
/// are imported.
fn local_modules(checkout: &Checkout, folder: &str) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    let Some(go_mod) = checkout.optional_text(&format!("{folder}/go.mod"))? else {
        return Ok(found);
    };
    for (module, path) in go_mod.text.lines().filter_map(|line| line.split_once("=>")) {
        let path = Some(path.trim()).filter(|path| path.starts_with('.'));
        match path.and_then(|path| checkout::join(folder, path)) {
            Some(path) if path.is_empty() => {
                let module = module.split_whitespace().find(|word| *word != "replace");
                found.extend(imported_folders(
                    checkout,
                    folder,
                    module.unwrap_or_default(),
                )?);
                found.extend(["go.mod", "go.sum"].map(str::to_owned));
            }
            path => found.extend(path),
        }
    }
    Ok(found)
}

fn imported_folders(checkout: &Checkout, start: &str, module: &str) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::from([start.to_owned()]);
    let mut pending = vec![start.to_owned()];
    while let Some(folder) = pending.pop() {
        for file in checkout
            .files(&folder)?
            .iter()
            .filter(|file| file.ends_with(".go"))
        {
            let source = checkout.text(file)?;
            for import in source.text.split(&format!("\"{module}/")).skip(1) {
                let top = import.split(['/', '"']).next().unwrap_or_default();
                if !top.is_empty() && !top.starts_with('.') && found.insert(top.to_owned()) {
                    pending.push(top.to_owned());
                }
            }
        }
    }
    found.remove(start);
    Ok(found)
}
