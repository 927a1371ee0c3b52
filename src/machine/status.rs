//! What runs on this host, and how that differs from what is wanted.

use super::order::config_of;
use super::side::Side;
use super::source::Root;
use crate::image::record::{Difference, Timing};
use crate::node::config::NodeConfig;
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;

pub use super::host_check::require_systemd;

#[derive(Default, Serialize)]
pub struct Status {
    /// Null if the host has no machine, as is all that describes one.
    pub side: Option<String>,
    pub node: Option<String>,
    pub image: Option<String>,
    pub digest: Option<String>,
    pub target: Option<String>,
    pub image_version: Option<String>,
    pub healthy: bool,
    /// Why it is not.
    pub message: Option<String>,
    pub drift: Vec<Difference>,
    /// What the command did.
    pub tasks: Vec<Timing>,
    /// From the order to stop the old side until the new one was healthy.
    pub down_seconds: Option<f64>,
}

impl Status {
    pub fn of_host(root: Option<&Root>, config: Option<&NodeConfig>) -> Result<Self> {
        let Some(side) = Side::active()? else {
            let message = Some("this host has no machine".to_owned());
            return Ok(Self {
                message,
                ..Self::default()
            });
        };
        Ok(Self {
            drift: drift(&side, root, config),
            ..Self::of(&side, side.ailment()?)
        })
    }

    pub(super) fn of(side: &Side, ailment: Option<String>) -> Self {
        Self {
            side: Some(side.name.clone()),
            node: Some(side.node.clone()),
            image: Some(side.image.name.clone()),
            digest: Some(side.image.digest.clone()),
            target: Some(side.label.target.clone()),
            image_version: Some(side.label.image_version.clone()),
            healthy: ailment.is_none(),
            message: ailment,
            ..Self::default()
        }
    }
}

pub(super) fn drift(
    side: &Side,
    root: Option<&Root>,
    config: Option<&NodeConfig>,
) -> Vec<Difference> {
    let mut all = Vec::new();
    if let Some(root) = root.filter(|root| root.image.digest != side.image.digest) {
        all.push(Difference {
            kind: "image".to_owned(),
            name: root.label.target.clone(),
            from: Some(format!(
                "{}@{}",
                side.label.image_version, side.image.digest
            )),
            to: Some(format!(
                "{}@{}",
                root.label.image_version, root.image.digest
            )),
        });
    }
    if let Some(config) = config {
        compare("", &side.config, &config_of(config, &side.node), &mut all);
    }
    // Neither changes a node.
    all.retain(|it| !["format", "timeout_seconds"].contains(&&*it.name));
    all
}

fn compare(name: &str, has: &Value, wanted: &Value, all: &mut Vec<Difference>) {
    let tables = [has, wanted].map(Value::as_object);
    if tables.iter().any(Option::is_some)
        && [has, wanted]
            .iter()
            .all(|it| it.is_object() || it.is_null())
    {
        for key in BTreeSet::from_iter(tables.into_iter().flatten().flat_map(|it| it.keys())) {
            let name = if name.is_empty() {
                key
            } else {
                &format!("{name}.{key}")
            };
            compare(name, &has[key], &wanted[key], all);
        }
    } else if has != wanted {
        let shown = |value: &Value| (!value.is_null()).then(|| value.to_string());
        all.push(Difference {
            kind: "config".to_owned(),
            name: name.to_owned(),
            from: shown(has),
            to: shown(wanted),
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn each_setting_that_differs_is_named_once() {
        let has = json!({ "node": { "labels": { "a": "1", "b": "2" }, "taints": [] }, "cluster": { "dns": null } });
        let wanted =
            json!({ "node": { "labels": { "b": "3" }, "taints": [] }, "azure": { "acr": true } });
        let mut all = Vec::new();
        super::compare("", &has, &wanted, &mut all);
        let all = Vec::from_iter(
            all.iter()
                .map(|it| (&*it.name, it.from.as_deref(), it.to.as_deref())),
        );
        assert_eq!(
            all,
            [
                ("azure.acr", None, Some("true")),
                ("node.labels.a", Some("\"1\""), None),
                ("node.labels.b", Some("\"2\""), Some("\"3\"")),
            ]
        );
    }
}
