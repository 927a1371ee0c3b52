//! A root with a node config: all that a side is made from, checked before the host is touched.

use super::side::Side;
use super::source::Root;
use crate::image::root::FORMAT;
use crate::node::{self, config::NodeConfig, fields::NodeName};
use crate::plan::provisioner::{command_values, fill};
use crate::report::{Problem, redact};
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

pub struct Order {
    pub root: Root,
    pub config: NodeConfig,
    /// For a side to boot, provision and become healthy.
    pub timeout: Duration,
}

impl Order {
    pub fn new(root: Root, config: NodeConfig, timeout_seconds: Option<u32>) -> Result<Self> {
        config.require_cluster()?;
        let label = &root.label;
        let has = Vec::from_iter(label.components.iter().map(|(name, it)| (&**name, &**it)));
        config.require_among(&label.needs, &label.target, &has)?;
        let timeout =
            Duration::from_secs(timeout_seconds.unwrap_or(config.timeout_seconds()).into());
        Ok(Self {
            root,
            config,
            timeout,
        })
    }

    /// The first side. Unless the config names the node, the host does.
    pub(super) fn first_side(&self, name: &str) -> Result<Side> {
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .to_lowercase();
        let node = self
            .config
            .node
            .name
            .clone()
            .map_or_else(|| NodeName::try_from(host.clone()), Ok);
        let node = node.ok().filter(|it| it.0 != "localhost").ok_or_else(|| {
            Problem::new(format!("the host's name, `{host}`, cannot name a node"))
                .help("set `name` under `[node]`")
        })?;
        Ok(self.side(name, &node.0))
    }

    /// The side that is to take the place of `old`, as the same node.
    pub(super) fn side_after(&self, old: &Side) -> Result<Side> {
        if let Some(other) = self.config.node.name.as_ref().filter(|it| it.0 != old.node) {
            let message = format!(
                "this node is `{}`, and an upgrade cannot make it `{}`",
                old.node, other.0
            );
            return Err(Problem::new(message)
                .help("run `vhd machine reset`, and then `start`")
                .into());
        }
        Ok(self.side(old.other_name(), &old.node))
    }

    fn side(&self, name: &str, node: &str) -> Side {
        Side {
            format: FORMAT,
            name: name.to_owned(),
            node: node.to_owned(),
            image: self.root.image.clone(),
            label: self.root.label.clone(),
            config: config_of(&self.config, node),
        }
    }

    pub(super) fn command_to_join(&self) -> Result<String> {
        let token = node::token_of_host()?.0;
        redact::register(&token);
        self.command(&token)
    }

    pub(super) fn command_to_take_over(&self) -> Result<String> {
        Ok(format!(
            "export NODE_KEEPS_IDENTITY=yes\n{}",
            self.command("")?
        ))
    }

    fn command(&self, token: &str) -> Result<String> {
        let secret = node::client_secret_of_host(&self.config)?
            .map(|it| it.0)
            .unwrap_or_default();
        let values = command_values(token, &secret, self.timeout.as_secs().try_into()?);
        let why = match fill(&self.root.label.command, &values) {
            Ok(command) if command.contains(&secret) => return Ok(command),
            Ok(_) => "cannot pass a service principal's secret to a node".to_owned(),
            Err(why) => format!("has a wrong `command`: {why}"),
        };
        Err(Problem::new(format!(
            "the provisioner of `{}` {why}",
            self.root.image.name
        ))
        .into())
    }
}

/// As a node reads it, always with a name, so that the node outlasts a change of the host's.
pub(super) fn config_of(config: &NodeConfig, node: &str) -> Value {
    let mut json = config.to_json();
    if config.node.name.is_none() {
        json["node"]["name"] = json!(node);
    }
    json
}
