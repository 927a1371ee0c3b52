//! What the script that writes `settings.json` decides: Packer's variables, the pinned base, the
//! image definition, and which images get the Ubuntu Pro token.

use super::environment::{Environment, Value};
use crate::import::checkout::{self, Checkout};
use crate::import::shell::rules::Rules;
use crate::report::Source;
use anyhow::Result;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::Arc;

const SCRIPTS: [&str; 3] = [
    "vhdbuilder/packer/produce-packer-settings.sh",
    "vhdbuilder/packer/produce-packer-settings-functions.sh",
    "vhdbuilder/packer/init-variables.sh",
];
const BASE_PINS: &str = "vhdbuilder/publisher_base_image_version.json";
const TIMESTAMP: &str = "vhdbuilder/vhd_build_timestamp.json";
const TOKEN: &str = "UA_TOKEN";
const DEFINITION: &str = "SIG_IMAGE_NAME";

pub struct SettingsScript {
    pub var_file: BTreeMap<String, String>,
    base_pins: BTreeMap<String, String>,
    timestamp: String,
    /// Each is a script from the start of the `if` that decides.
    definition_rule: Option<String>,
    token_rule: Option<String>,
}

impl SettingsScript {
    pub fn read(checkout: &Checkout) -> Result<Self> {
        let mut text = String::new();
        for path in SCRIPTS {
            text.extend(checkout.optional_text(path)?.map(|s| s.text.clone() + "\n"));
        }
        let from = |pattern: &str| -> Result<Option<String>> {
            let found = Regex::new(pattern)?.captures(&text);
            Ok(found.and_then(|found| Some(text[found.get(1)?.start()..].to_owned())))
        };
        let var_file = from(r"(<< *EOF *> *\S*settings\.json|settings\.json *<< *EOF)")?;
        let var_file = var_file.unwrap_or_default();
        let lines = var_file.lines().skip(1).take_while(|line| *line != "EOF");
        let entry = |line: &str| match line.split('"').collect::<Vec<_>>()[..] {
            [_, name, _, value, _] => Some((name.to_owned(), value.to_owned())),
            _ => None,
        };
        Ok(Self {
            var_file: lines.filter_map(entry).collect(),
            base_pins: table(checkout.optional_text(BASE_PINS)?)?,
            timestamp: (table(checkout.optional_text(TIMESTAMP)?)?.remove("build_timestamp"))
                .unwrap_or_default(),
            definition_rule: from(r#"(?m)^[ \t]*(if \[+ -z "\$\{?SIG_IMAGE_NAME\}?" \]+)"#)?,
            token_rule: from(r"(?m)^[ \t]*UA_TOKEN=.*UA_TOKEN.*\n[ \t]*(if )")?,
        })
    }

    pub fn apply_to_linux(&self, environment: &mut Environment) {
        environment.set_text("MODE", "linuxVhdMode");
        environment.set_text("VHD_BUILD_TIMESTAMP", &self.timestamp);
        if let Some(pin) = self.base_pins.get(environment.text("IMG_SKU")) {
            environment.set_text("IMG_VERSION", pin);
        }
        if let Some(rule) = &self.definition_rule {
            let definition = follow(rule, environment.known(), DEFINITION);
            environment.set(DEFINITION, definition);
        }
        if let Some(rule) = &self.token_rule {
            let (mut variables, given) = (environment.known(), "the secret".to_owned());
            variables.insert(TOKEN.to_owned(), given.clone());
            let token = follow(rule, variables, TOKEN);
            if token != Value::Known(given) {
                environment.set(TOKEN, token);
            }
        }
    }
}

fn follow(rule: &str, variables: BTreeMap<String, String>, name: &str) -> Value {
    match Rules::new(rule, variables).follow_first() {
        Ok(mut rules) => Value::Known(rules.variables.remove(name).unwrap_or_default()),
        Err(why) => Value::Unknown(format!("`{name}` is not known: {why}")),
    }
}

/// The script takes an empty file as no file.
fn table(source: Option<Arc<Source>>) -> Result<BTreeMap<String, String>> {
    let source = source.filter(|source| !source.text.trim().is_empty());
    let table = source.as_ref().map(checkout::parse_json).transpose()?;
    Ok(table.unwrap_or_default())
}
