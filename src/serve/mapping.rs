//! Makes a node config of a NodeBootstrappingConfiguration, and then does what `vhd node` does.

use super::distros::Distro;
use super::fields::{Asked, Fields};
use super::kubelet::{Kubelet, Rules};
use super::request::{Field, Request};
use super::{KUBERNETES, PROPERTIES, azure};
use crate::node::config::{Base, Cluster, NetworkPlugin, NodeConfig};
use crate::node::fields::{KubeletFlag, KubernetesVersion, Token};
use crate::node::{Provisioning, certificates};
use crate::plan::Plan;
use crate::report::Problem;
use crate::workspace::manifest::Family;
use crate::workspace::node::CustomData;
use crate::workspace::target::Arch;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};

/// AgentBaker takes its default for a longer one, which is also a node config's.
const LONGEST_TIMEOUT_SECONDS: u16 = 21_600;

pub struct Mapping {
    pub fields: Fields,
    pub kubelet: Rules,
}

impl Mapping {
    /// Also gives the fields that are unknown. If this is `None`, the request has a fault.
    pub fn provision(
        &self,
        request: &Request,
        distro: &Distro,
        plan: &Plan,
    ) -> Option<(Provisioning, BTreeSet<String>)> {
        let family = plan.target.family;
        let version = request
            .at(PROPERTIES)
            .at("orchestratorProfile.orchestratorVersion");
        let text = version.required().map(|it| it.trim_start_matches('v'));
        let kubernetes: Option<KubernetesVersion> = text.and_then(|it| version.narrow(it));
        let asked = Asked {
            family,
            kubernetes_version: kubernetes.as_ref().map_or("", |it| &it.0),
        };
        let unknown = self.fields.check(request, &asked);
        check_machine(request, distro, plan);
        let kubelet = self.kubelet.read(request, family, kubernetes.as_ref());
        let dns = kubelet.dns;
        let mut config = config(request, family, kubernetes.clone(), kubelet);
        let is_bake = request.at("PreProvisionOnly").is_true();
        if kubernetes.is_some() && distro.image.is_some() {
            check_components(&version, request, &config, plan);
        }
        let made = if is_bake {
            request.verdict(Some(())).ok()?;
            Provisioning::for_bake(plan, &config, None)
        } else {
            config.cluster = cluster(request, dns);
            let token = request.at("KubeletClientTLSBootstrapToken");
            let token: Option<Token> = token.required().and_then(|it| token.narrow(it));
            let secret = azure::secret(request);
            let token = request.verdict(token).ok()?;
            Provisioning::new(plan, &config, &token, secret.as_ref(), None)
        };
        let made = made.inspect_err(|error| match error.downcast_ref::<Problem>() {
            Some(problem) => request.problem(problem),
            None => request.fault(error.to_string()),
        });
        Some((made.ok()?, unknown))
    }
}

/// All but the cluster.
fn config(
    request: &Request,
    family: Family,
    kubernetes: Option<KubernetesVersion>,
    kubelet: Kubelet,
) -> NodeConfig {
    let plugin = request.at(KUBERNETES).at("networkPlugin").text();
    let is_bridge = plugin.is_empty() || plugin.eq_ignore_ascii_case("kubenet");
    let mut config = NodeConfig::with_base(Base {
        kubernetes_version: kubernetes.unwrap_or(KubernetesVersion(String::new())),
        network_plugin: match family {
            Family::Linux if is_bridge => NetworkPlugin::Bridge,
            _ => NetworkPlugin::None,
        },
        trusted_cas: trusted_cas(request),
        registry_mirrors: BTreeMap::new(),
        images: Vec::new(),
        values: BTreeMap::new(),
    });
    let seconds = request.at("CSETimeout").integer().map(u16::try_from);
    if let Some(Ok(seconds @ 1..=LONGEST_TIMEOUT_SECONDS)) = seconds {
        config.timeout_minutes = seconds.div_ceil(60);
    }
    let provider = request.at("K8sComponents").at(match family {
        Family::Linux => "LinuxCredentialProviderURL",
        Family::Windows => "WindowsCredentialProviderURL",
    });
    config.azure = azure::read(request, kubelet.wants_acr || !provider.text().is_empty());
    config.node = kubelet.node;
    // `[azure]` turns the cloud provider on by itself, and with it a taint.
    let provider = match (kubelet.has_cloud_provider, config.azure.is_some()) {
        (true, false) => Some("--cloud-provider=external"),
        (false, true) => Some("--cloud-provider="),
        _ => None,
    };
    let flags = &mut config.node.kubelet_flags;
    flags.extend(provider.map(|flag| KubeletFlag(flag.to_owned())));
    config
}

/// What the request says of the machine must be true of the distro.
fn check_machine(request: &Request, distro: &Distro, plan: &Plan) {
    let (target, is_callers) = (&plan.target, distro.image.is_none());
    let unfit = |path| {
        request.at(path).fault(format!(
            "does not fit the distro, which is `{}`",
            target.name
        ))
    };
    let os_type = request.at("AgentPoolProfile.osType").text();
    let family = serde_plain::from_str::<Family>(&os_type.to_lowercase());
    if !os_type.is_empty() && family.ok() != Some(target.family) {
        unfit("AgentPoolProfile.osType");
    }
    if request.at("IsARM64").is_true() && target.arch != Arch::Arm64 && !is_callers {
        unfit("IsARM64");
    }
    // On Linux it is a trait of the image. On Windows, AgentBaker turns it on.
    let may_be_fips = target.features.iter().any(|it| it == "fips")
        || (is_callers && target.family == Family::Linux);
    if request.at("FIPSEnabled").is_true() && !may_be_fips {
        unfit("FIPSEnabled");
    }
    let reads_ignition = ["Flatcar", "AzureContainerLinux"].contains(&request.at("OSSKU").text());
    if reads_ignition && plan.settings.node.custom_data != CustomData::Ignition {
        unfit("OSSKU");
    }
}

/// Problems are put in the request's words, since their help is for a node config.
fn check_components(version: &Field<'_>, request: &Request, config: &NodeConfig, plan: &Plan) {
    let has = plan.component_versions();
    if let Err(problem) = config.base_alone().require_components(plan, &has) {
        version.refuse(problem.message);
    } else if let Err(problem) = config.require_components(plan, &has) {
        let why = format!(
            "{}, for which its flags or `K8sComponents` ask",
            problem.message
        );
        request.at("KubeletConfig").refuse(why);
    }
}

fn trusted_cas(request: &Request) -> Vec<String> {
    let mut fields = request.at("CustomCATrustConfig.customCATrustCerts").items();
    fields.push(request.at("HTTPProxyConfig.trustedCa"));
    let read = |field: &Field<'_>| {
        let encoded = String::from_iter(field.text().split_whitespace());
        match BASE64_STANDARD.decode(encoded).map(String::from_utf8) {
            Ok(Ok(text)) if text.is_empty() => None,
            Ok(Ok(text)) => pem(request, field, &text),
            _ => {
                field.fault("is not PEM in base64");
                None
            }
        }
    };
    fields.iter().filter_map(read).flatten().collect()
}

fn pem(request: &Request, field: &Field<'_>, text: &str) -> Option<Vec<String>> {
    let split = certificates::split(&text.replace("\r\n", "\n"), &field.path);
    split.inspect_err(|problem| request.problem(problem)).ok()
}

fn cluster(request: &Request, dns: Option<IpAddr>) -> Option<Cluster<String>> {
    let (properties, config) = (request.at(PROPERTIES), request.at(KUBERNETES));
    let master = properties.at("hostedMasterProfile");
    let host = Some(master.at("ipAddress")).filter(|it| !it.text().is_empty());
    let host = host.unwrap_or_else(|| master.at("fqdn"));
    let server = host
        .required()
        .and_then(|name| match name.parse::<Ipv6Addr>() {
            Ok(address) => host.narrow(&format!("https://[{address}]:443")),
            Err(_) if name.contains([':', '/']) => {
                host.fault("must be a host alone, whose port is 443");
                None
            }
            Err(_) => host.narrow(&format!("https://{name}:443")),
        });
    let ca = properties.at("certificateProfile.caCertificate");
    let ca = ca.required().and_then(|text| pem(request, &ca, text));
    let service = list(&config.at("dnsServiceIP"), "an IP address");
    let pod_cidrs = list(&config.at("clusterSubnet"), "a list of CIDRs");
    Some(Cluster {
        server: server?,
        ca: ca?.concat(),
        dns: dns.or(service.first().copied()),
        pod_cidrs: Some(pod_cidrs).filter(|it| !it.is_empty()),
    })
}

/// Of a text with commas.
fn list<T: std::str::FromStr>(field: &Field<'_>, expected: &str) -> Vec<T> {
    let items = field.text().split(',').map(str::trim);
    let parsed: Result<_, _> = items.filter(|it| !it.is_empty()).map(str::parse).collect();
    parsed
        .inspect_err(|_| field.fault(format!("is not {expected}")))
        .unwrap_or_default()
}
