//! What Azure takes to make a node of an image: custom data, and the extension's command.

pub mod azure;
pub mod certificates;
pub mod config;
mod custom_data;
mod discovery;
pub mod fields;
pub mod hotfix;

use crate::host::{
    self,
    files::{self, Staging},
};
use crate::plan::Plan;
use crate::report::{Problem, redact};
use crate::workspace::{content::Content, node::CustomData};
use anyhow::Result;
use config::{NodeConfig, SECRET_VARIABLE};
use fields::{ClientSecret, Token};
use hotfix::Hotfix;
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub const CUSTOM_DATA: &str = "custom-data";
pub const PROTECTED_SETTINGS: &str = "protected-settings.json";
const TOKEN_VARIABLE: &str = "BOOTSTRAP_TOKEN";
/// Azure's limit, before base64.
pub const MOST_CUSTOM_DATA_BYTES: usize = 65_535;

pub struct Provisioning {
    pub custom_data: String,
    /// Azure does not protect it, so only a template that asks for the token puts that there.
    is_custom_data_secret: bool,
    /// For the Custom Script Extension's protected settings.
    pub command: String,
}

impl NodeConfig {
    pub fn require_cluster(&self) -> Result<&config::Cluster<String>, Problem> {
        self.cluster.as_ref().ok_or_else(|| {
            Problem::new(format!("the node config `{}` names no cluster", self.name))
                .help("add `[cluster]` with `server` and `ca`")
        })
    }
}

impl Provisioning {
    /// Whoever has the secrets masks them: a server must not remember those of each request.
    pub fn new(
        plan: &Plan,
        config: &NodeConfig,
        token: &Token,
        client_secret: Option<&ClientSecret>,
        hotfix: Option<&Hotfix>,
    ) -> Result<Self> {
        let client_secret = client_secret.map_or("", |it| &it.0);
        config.require_cluster()?;
        let provisioner = &plan.provisioner;
        let custom_data = custom_data_of(plan, config, Some(token), hotfix)?;
        let command = provisioner.command(&token.0, client_secret, config.timeout_seconds())?;
        if !command.contains(client_secret) {
            let problem = provisioner.problem("cannot pass a service principal's secret to a node");
            return Err(problem.help("use a managed identity in `[azure]`").into());
        }
        Ok(Self {
            command,
            is_custom_data_secret: custom_data.contains(&token.0),
            custom_data,
        })
    }

    /// For a machine that runs only the base phase, and that someone else then captures.
    pub fn for_bake(plan: &Plan, config: &NodeConfig, hotfix: Option<&Hotfix>) -> Result<Self> {
        Ok(Self {
            command: plan.provisioner.bake_command(config.timeout_seconds())?,
            custom_data: custom_data_of(plan, &config.base_alone(), None, hotfix)?,
            is_custom_data_secret: false,
        })
    }

    /// What another program has made.
    pub fn given(custom_data: String, command: String) -> Self {
        Self {
            custom_data,
            is_custom_data_secret: true,
            command,
        }
    }

    /// The two files belong together, so the folder is replaced whole.
    pub fn write(&self, out: &Path) -> Result<()> {
        let entries = out.read_dir().into_iter().flatten().flatten();
        let mut names = entries.map(|entry| entry.file_name());
        if out.is_file() || names.any(|name| name != CUSTOM_DATA && name != PROTECTED_SETTINGS) {
            let message = format!(
                "`{}` holds something other than a node's data",
                out.display()
            );
            return Err(Problem::new(message).help("choose another `--out`").into());
        }
        let out = fs_err::canonicalize(out).unwrap_or_else(|_| out.to_owned());
        let staging = Staging::beside(&out)?;
        let staged = staging.folder("node")?;
        let settings = format!("{}\n", json!({ "commandToExecute": self.command }));
        for (name, text, is_secret) in [
            (CUSTOM_DATA, &self.custom_data, self.is_custom_data_secret),
            (PROTECTED_SETTINGS, &settings, true),
        ] {
            fs_err::write(staged.join(name), text)?;
            if is_secret {
                fs_err::set_permissions(staged.join(name), PermissionsExt::from_mode(0o600))?;
            }
        }
        files::replace_folder(&staged, &out)
    }
}

pub fn require_virtual_machine(plan: &Plan) -> Result<(), Problem> {
    if !plan.is_container() {
        return Ok(());
    }
    let message = format!(
        "`{}` is a root, and has nothing that reads custom data",
        plan.target.name
    );
    Err(Problem::new(message).help("`vhd machine start` makes a node of it"))
}

fn custom_data_of(
    plan: &Plan,
    config: &NodeConfig,
    token: Option<&Token>,
    hotfix: Option<&Hotfix>,
) -> Result<String> {
    require_virtual_machine(plan)?;
    config.require_suitable(plan.target.family)?;
    let provisioner = &plan.provisioner;
    let mut values = config.to_json();
    let custom_data = match provisioner.template.as_ref().and_then(Content::text) {
        None => custom_data::text(plan, values, hotfix)?,
        Some(template) => {
            values["config"] = json!(values.to_string());
            values["token"] = json!(token);
            if let Some(cluster) = &config.cluster {
                values["cluster"]["endpoint"] = json!(discovery::endpoint(cluster));
                if template.contains("ca_hashes") {
                    values["cluster"]["ca_hashes"] = json!(discovery::ca_hashes(cluster)?);
                }
            }
            provisioner.fill("custom_data", template, &values)?
        }
    };
    if plan.settings.node.custom_data == CustomData::Ignition && custom_data.starts_with('#') {
        let why = "writes cloud-init's data, and this image reads Ignition's";
        return Err(provisioner.problem(why).into());
    }
    let size = custom_data.len();
    if size > MOST_CUSTOM_DATA_BYTES {
        let message = format!(
            "the custom data has {size} bytes, and Azure takes at most {MOST_CUSTOM_DATA_BYTES}"
        );
        return Err(Problem::new(message)
            .help("put large certificates and scripts in a new image")
            .into());
    }
    Ok(custom_data)
}

pub fn token_of_host() -> Result<Token, Problem> {
    let help = "`kubeadm token create` makes one; in a pipeline, map it under `env:`";
    let text = host::variable(TOKEN_VARIABLE)
        .ok_or_else(|| Problem::new(format!("`{TOKEN_VARIABLE}` is not set")).help(help))?;
    Token::try_from(text.trim().to_owned())
        .inspect(|token| redact::register(&token.0))
        .map_err(|expected| Problem::new(format!("`{TOKEN_VARIABLE}`: {expected}")).help(help))
}

/// Not `AZURE_CLIENT_SECRET`, which in a pipeline is that of the pipeline itself.
pub fn client_secret_of_host(config: &NodeConfig) -> Result<Option<ClientSecret>, Problem> {
    if config
        .azure
        .as_ref()
        .is_none_or(|it| it.service_principal.is_none())
    {
        return Ok(None);
    }
    let text = host::variable(SECRET_VARIABLE).ok_or_else(|| {
        Problem::new(format!("`{SECRET_VARIABLE}` is not set"))
            .help("`service_principal` needs its secret")
    })?;
    redact::register(text.trim());
    let secret = ClientSecret::try_from(text.trim().to_owned());
    secret
        .map(Some)
        .map_err(|expected| Problem::new(format!("`{SECRET_VARIABLE}`: {expected}")))
}
