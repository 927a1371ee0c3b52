//! Writes the folder that Packer builds: HCL from the templates in `packer/`, and the bundles.

use super::bundle::Bundle;
use super::drives;
use super::recipe::Recipe;
use crate::plan::Builder;
use crate::plan::files::{LINUX_STAGING, WINDOWS_STAGING};
use crate::workspace::manifest::Family;
use anyhow::{Context, Result};
use handlebars::Handlebars;
use include_dir::{Dir, include_dir};
use serde::Serialize;
use serde_json::json;
use std::path::Path;

/// Apart from the rest, because Packer 1.9.5 has its plugins built in and cannot meet a pin.
pub const PLUGINS_FILE: &str = "plugins.pkr.hcl";
/// The same on every builder, and the name that AgentBaker's scripts expect.
pub const BUILD_USER: &str = "packer";
pub use crate::plan::network::GUEST_GATEWAY_PORT;

static PACKER_FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/packer");

/// A file of `packer/`.
pub fn packer_file(path: &str) -> Result<&'static str> {
    let text = PACKER_FILES
        .get_file(path)
        .and_then(|file| file.contents_utf8());
    text.with_context(|| format!("`vhd` has no `packer/{path}`"))
}

pub fn render(recipe: &Recipe<'_>, folder: &Path) -> Result<()> {
    let plan = recipe.plan;
    let (family, staging, mut archives) = match plan.target.family {
        Family::Linux => ("linux", LINUX_STAGING, write_payload(recipe, folder)?),
        Family::Windows => (
            "windows",
            WINDOWS_STAGING,
            super::windows::write_payload(recipe, folder)?,
        ),
    };
    let drives = match plan.builder {
        Builder::Qemu => drives::take_large(&mut archives, folder)?,
        _ => Vec::new(),
    };

    let builder = plan.builder.to_string();
    let values = json!({
        "target": plan.target,
        "builder": { &builder: true },
        "azure": super::azure_source::prepare(recipe, folder)?,
        "user": BUILD_USER,
        "gateway_port": GUEST_GATEWAY_PORT,
        "memory_mb": plan.settings.local.memory_mb.map_or(2048, u16::from),
        "staging": staging,
        "archives": archives,
        "drives": drives,
        "secrets": recipe.secrets(),
        "segments": recipe.segments(),
    });
    for (template, file) in [
        (format!("source/{builder}"), "source.pkr.hcl"),
        (format!("build/{family}"), "build.pkr.hcl"),
        ("plugins".to_owned(), PLUGINS_FILE),
    ] {
        fs_err::write(folder.join(file), fill(&template, &values)?)?;
    }
    Ok(())
}

/// Writes Linux's archives and runner, and gives the archives' names.
fn write_payload(recipe: &Recipe<'_>, folder: &Path) -> Result<Vec<String>> {
    let mut archives = Vec::new();
    for stage in recipe.stage_names() {
        let name = format!("vhd-{stage}.tar");
        Bundle::for_linux(recipe, stage)?.write_tar(&folder.join(&name))?;
        archives.push(name);
    }
    fs_err::write(folder.join("run.sh"), packer_file("guest/linux/run.sh")?)?;
    Ok(archives)
}

/// Every `{{value}}` is escaped for the inside of an HCL string.
fn fill(template: &str, values: &impl Serialize) -> Result<String> {
    let mut handlebars = Handlebars::new();
    handlebars.set_strict_mode(true);
    handlebars.register_escape_fn(escape);
    let text = packer_file(&format!("{template}.pkr.hcl.hbs"))?;
    Ok(handlebars.render_template(text, values)?)
}

/// Text passes through HCL's templates and then through Go's, and must survive both.
fn escape(text: &str) -> String {
    let text = text.replace("{{", r#"{{ "{{" }}"#);
    let mut escaped = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let opens_template = matches!(character, '$' | '%') && characters.peek() == Some(&'{');
        match character {
            '"' | '\\' => escaped.extend(['\\', character]),
            _ if opens_template || character.is_control() => {
                escaped += &format!("\\u{:04x}", u32::from(character));
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
