//! Files that are made from the binary, so that they cannot go stale. `./dev generate` writes them.

use crate::support::{Project, repository};
use serde_json::Value;
use std::fmt::Write;

#[track_caller]
fn assert_current(path: &str, text: &str) {
    if std::env::var_os("VHD_TEST_REWRITE").is_some() {
        std::fs::write(repository(path), text).unwrap();
    }
    let committed = std::fs::read_to_string(repository(path)).unwrap();
    assert!(committed == text, "{path} is stale: run `./dev generate`");
}

fn schema() -> String {
    Project::empty().vhd("schema").succeeds().stdout
}

/// The help of `command` and of each below it.
fn helps(command: &str) -> Vec<(String, String)> {
    let mut ask = Project::empty().command(&format!("{command} -h"));
    ask.current_dir("/").env_clear().env("COLUMNS", "100");
    let help = crate::support::Outcome::of(&mut ask).succeeds().stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    let below = names
        .filter(|name| *name != "help")
        .flat_map(|name| helps(&format!("{command} {name}")));
    let own = (format!("vhd{command}"), help.clone());
    std::iter::once(own).chain(below).collect()
}

fn kind(schema: &Value) -> String {
    if let Some(reference) = schema["$ref"].as_str() {
        let name = reference.rsplit('/').next().unwrap();
        return format!("[{name}](#{})", name.to_lowercase());
    }
    if let Some(value) = schema.get("const") {
        return format!("`{value}`");
    }
    let listed = |key: &str| schema[key].as_array().into_iter().flatten();
    let mut kinds: Vec<String> = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .flat_map(listed)
        .map(kind)
        .collect();
    kinds.extend(
        listed("enum")
            .filter(|value| !value.is_null())
            .map(|value| format!("`{value}`")),
    );
    if kinds.is_empty() {
        let types = listed("type")
            .chain([&schema["type"]])
            .filter_map(Value::as_str);
        kinds.extend(types.map(|name| match name {
            "array" => format!("list of ({})", kind(&schema["items"])),
            "object" => "table".to_owned(),
            other => other.to_owned(),
        }));
    }
    kinds.retain(|kind| kind != "null");
    kinds.join(" or ")
}

fn section(title: &str, schema: &Value) -> String {
    let about = |schema: &Value| {
        schema["description"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " ")
    };
    let mut text = format!("\n## {title}\n\n{}", about(schema))
        .trim_end()
        .to_owned()
        + "\n\n";
    let Some(keys) = schema["properties"].as_object() else {
        let values = schema["oneOf"]
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![schema.clone()]);
        let lines = values.iter().map(|value| {
            format!("- {} {}", kind(value), about(value))
                .trim_end()
                .to_owned()
                + "\n"
        });
        return text + &lines.collect::<String>();
    };
    text += "| Key | Type | Meaning |\n|---|---|---|\n";
    for (name, key) in keys {
        let is_required = schema["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|required| required == name));
        let required = if is_required { "Required. " } else { "" };
        writeln!(
            text,
            "| `{name}` | {} | {required}{} |",
            kind(key),
            about(key).replace('|', "\\|")
        )
        .unwrap();
    }
    text
}

#[test]
fn the_schema_is_current() {
    assert_current("vhdbuilder/vhd.schema.json", &schema());
}

#[test]
fn the_manifest_reference_is_current() {
    let schema: Value = serde_json::from_str(&schema()).unwrap();
    let mut text = "# Manifest reference\n\nEvery key of `vhd.toml`. [Workspaces](workspaces.md) explains how they \
                    work together.\n`./dev generate` makes this page from `vhd schema`.\n".to_owned();
    text += &section("Top level", &schema);
    for (name, definition) in schema["definitions"].as_object().unwrap() {
        text += &section(name, definition);
    }
    assert_current("docs/reference-manifest.md", &text);
}

#[test]
fn the_command_reference_is_current() {
    let mut text =
        "# Command reference\n\nData goes to stdout, and progress and errors to stderr.\n\
                    `./dev generate` makes this page from each command's help.\n"
            .to_owned();
    for (command, help) in helps("") {
        write!(
            text,
            "\n## {command}\n\n```text\n{}\n```\n",
            help.trim_end()
        )
        .unwrap();
    }
    assert_current("docs/reference-commands.md", &text);
}

#[test]
fn every_command_has_an_example() {
    for (command, help) in helps("")
        .into_iter()
        .filter(|(command, _)| command.matches(' ').count() == 1)
    {
        assert!(
            help.contains("Example") && help.contains(&format!("  {command}")),
            "{command}"
        );
    }
}
