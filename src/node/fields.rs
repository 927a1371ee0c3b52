//! The values of a node config. Each is narrow enough to be written unquoted into a unit's
//! environment, a TOML file or a path on the node.

use regex::Regex;
use serde::{Deserialize, Serialize};

const DNS_NAME: &str = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?";
const LABEL_PART: &str = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?";
const ADDRESS: &str = r"([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[A-Za-z0-9_./-]*)?";

macro_rules! field {
    ($name:ident, $pattern:literal, $expected:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
        #[serde(try_from = "String")]
        pub struct $name(pub String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                static RULE: std::sync::OnceLock<Option<Regex>> = std::sync::OnceLock::new();
                let compile = || Regex::new(&format!("^(?:{})$", expand($pattern))).ok();
                match RULE.get_or_init(compile) {
                    Some(rule) if rule.is_match(&text) => Ok(Self(text)),
                    _ => Err(format!("expected {}", $expected)),
                }
            }
        }
    };
}

/// In full, as containerd files it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct ImageName(String);

impl TryFrom<String> for ImageName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parsed = crate::components::Reference::parse(&text);
        let expected =
            "expected an image with its tag or digest, like `registry.example.com/agent:1.2`";
        parsed.map(|it| Self(it.to_string())).map_err(|_| expected)
    }
}

fn expand(pattern: &str) -> String {
    pattern
        .replace("<key>", "(<dns>/)?<label>")
        .replace("<dns>", DNS_NAME)
        .replace("<label>", LABEL_PART)
        .replace("<address>", ADDRESS)
}

field!(
    ConfigName,
    r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,30}[A-Za-z0-9])?",
    "a name of up to 32 letters, digits and `-_.`"
);
field!(
    KubernetesVersion,
    r"[0-9]+\.[0-9]+(\.[0-9]+)?",
    "a version like \"1.34\" or \"1.34.3\""
);
field!(
    NodeName,
    "<dns>",
    "a node name: lower-case letters, digits, `-` and `.`"
);
field!(LabelKey, "<key>", "a label's key, like `example.com/pool`");
field!(
    LabelValue,
    "(<label>)?",
    "a label's value: up to 63 letters, digits and `-_.`"
);
field!(
    Taint,
    "<key>(=(<label>)?)?:(NoSchedule|PreferNoSchedule|NoExecute)",
    "a taint like \"key=value:NoSchedule\""
);
field!(
    KubeletFlag,
    r"--[a-z0-9-]+(=[A-Za-z0-9_.,:=/@+<%-]*)?",
    "`--flag=value`, without spaces, quotes or backslashes"
);
field!(
    Registry,
    "_default|<dns>(:[0-9]{1,5})?",
    "a registry's host, like `docker.io`, or `_default`"
);
field!(
    MirrorUrl,
    "https?://<address>",
    "an `https://` or `http://` address, without a user or query"
);
field!(
    ServerUrl,
    "https://<address>",
    "an `https://` address, without a user or query"
);
field!(
    Token,
    r"[a-z0-9]{6}\.[a-z0-9]{16}",
    "a bootstrap token: 6 and 16 lower-case letters or digits, with `.` between"
);
field!(
    Guid,
    "[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}",
    "an id like \"00000000-0000-0000-0000-000000000000\""
);
field!(
    AzureName,
    r"[\w.()-]{1,90}",
    "a name of Azure, without spaces: letters, digits and `-_.()`"
);
field!(
    ClientSecret,
    "[A-Za-z0-9_.~+/=-]{16,256}",
    "a client secret: 16 or more letters, digits and `_.~+/=-`"
);

impl LabelKey {
    /// kubelet exits if it is given a label of Kubernetes' own that a node may not claim.
    pub fn is_reserved(&self) -> bool {
        const CLAIMABLE: [&str; 10] = [
            "kubernetes.io/hostname",
            "kubernetes.io/arch",
            "kubernetes.io/os",
            "beta.kubernetes.io/arch",
            "beta.kubernetes.io/os",
            "beta.kubernetes.io/instance-type",
            "failure-domain.beta.kubernetes.io/region",
            "failure-domain.beta.kubernetes.io/zone",
            "topology.kubernetes.io/region",
            "topology.kubernetes.io/zone",
        ];
        let prefix = format!(".{}", self.0.split_once('/').unwrap_or_default().0);
        let is_within = |domains: [&str; 2]| domains.iter().any(|domain| prefix.ends_with(domain));
        is_within([".kubernetes.io", ".k8s.io"])
            && !is_within([".node.kubernetes.io", ".kubelet.kubernetes.io"])
            && !CLAIMABLE.contains(&self.0.as_str())
    }
}
