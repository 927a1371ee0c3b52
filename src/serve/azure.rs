//! A request's identity and network, as a node config's `[azure]`.

use super::request::{Field, Kind, Request};
use super::{KUBERNETES, PROPERTIES};
use crate::node::azure::{Azure, Cloud, VmType};
use crate::node::fields::{AzureName, ClientSecret, Guid};
use serde_json::{Map, Value, json};

/// Fields of the cluster's `kubernetesConfig` that are keys of `azure.json` too.
const PASSED_ON: [(&str, Kind); 14] = [
    ("useInstanceMetadata", Kind::Boolean),
    ("loadBalancerSku", Kind::Text),
    ("maximumLoadBalancerRuleCount", Kind::Integer),
    ("cloudProviderBackoffMode", Kind::Text),
    ("cloudProviderBackoff", Kind::Boolean),
    ("cloudProviderBackoffRetries", Kind::Integer),
    ("cloudProviderBackoffJitter", Kind::Number),
    ("cloudProviderBackoffDuration", Kind::Integer),
    ("cloudProviderBackoffExponent", Kind::Number),
    ("cloudProviderRateLimit", Kind::Boolean),
    ("cloudProviderRateLimitQPS", Kind::Number),
    ("cloudProviderRateLimitQPSWrite", Kind::Number),
    ("cloudProviderRateLimitBucket", Kind::Integer),
    ("cloudProviderRateLimitBucketWrite", Kind::Integer),
];

/// `None` if the request names neither a tenant, a subscription nor an identity, and wants no ACR.
pub fn read(request: &Request, wants_acr: bool) -> Option<Azure> {
    // AgentBaker passes on whatever it is given, an empty text too. These reach only JSON.
    let name = |path| {
        request
            .at(path)
            .optional()
            .unwrap_or(AzureName(String::new()))
    };
    let id = |field: Field<'_>| field.optional().map(|it: AzureName| Guid(it.0));
    let service_principal = principal(request).and_then(|it| id(it.at("clientId")));
    let identity = id(request.at("UserAssignedIdentityClientID"));
    let mut azure = Azure {
        tenant_id: Guid(name("TenantID").0),
        subscription_id: Guid(name("SubscriptionID").0),
        resource_group: name("ResourceGroupName"),
        location: location(&request.at("ContainerService.location")),
        cloud: cloud(&request.at("CloudSpecConfig.cloudName")),
        vm_type: VmType::Standard,
        vnet_name: None,
        vnet_resource_group: None,
        subnet_name: None,
        security_group_name: None,
        security_group_resource_group: None,
        route_table_name: None,
        load_balancer_name: None,
        identity: identity.filter(|_| service_principal.is_none()),
        service_principal,
        acr: Some(wants_acr),
        extra: extra(request),
    };
    place(request, &mut azure);
    let has_identity = azure.identity.is_some() || azure.service_principal.is_some();
    let has_account = !azure.tenant_id.0.is_empty() || !azure.subscription_id.0.is_empty();
    (has_account || has_identity || wants_acr).then_some(azure)
}

pub fn secret(request: &Request) -> Option<ClientSecret> {
    let field = principal(request)?.at("secret");
    field.narrow(field.required()?)
}

/// The profile, unless the node is to use a managed identity.
fn principal(request: &Request) -> Option<Field<'_>> {
    let is_managed = request.at(KUBERNETES).at("useManagedIdentity").is_true();
    let profile = request.at(PROPERTIES).at("servicePrincipalProfile");
    let is_named = !["", "msi"].contains(&profile.at("clientId").text());
    (is_named && !is_managed).then_some(profile)
}

fn location(field: &Field<'_>) -> AzureName {
    let region = crate::azure::site::region(field.text());
    let given = Some(&region).filter(|it| !it.is_empty());
    given
        .and_then(|it| field.narrow(it))
        .unwrap_or(AzureName(String::new()))
}

fn cloud(field: &Field<'_>) -> Cloud {
    let known = field.required().map(serde_plain::from_str);
    let unknown = |_| {
        field.refuse(
            "a node knows only `AzurePublicCloud`, `AzureUSGovernmentCloud` and `AzureChinaCloud`",
        );
        Cloud::default()
    };
    known.map_or_else(Cloud::default, |it| it.unwrap_or_else(unknown))
}

fn extra(request: &Request) -> Map<String, Value> {
    let config = request.at(KUBERNETES);
    let same = PASSED_ON.map(|(name, kind)| (name, config.at(name).given(kind)));
    let snat = config.at("cloudProviderDisableOutboundSNAT");
    let renamed = [
        ("disableOutboundSNAT", snat.given(Kind::Boolean)),
        (
            "primaryScaleSetName",
            request.at("PrimaryScaleSetName").given(Kind::Text),
        ),
    ];
    let given = same.into_iter().chain(renamed);
    let given = given.filter_map(|(key, value)| Some((key.to_owned(), value?.clone())));
    given
        .filter(|(_, value)| value.as_f64() != Some(0.0))
        .collect()
}

/// The kind of VM and the network, whose names follow AKS's conventions unless a subnet is named.
fn place(request: &Request, azure: &mut Azure) {
    let properties = request.at(PROPERTIES);
    let mut pools = vec![request.at("AgentPoolProfile")];
    pools.extend(properties.at("agentPoolProfiles").items());
    let is = |pool: &Field<'_>, kind| {
        pool.at("availabilityProfile")
            .text()
            .eq_ignore_ascii_case(kind)
    };
    if pools.iter().any(|pool| is(pool, "VirtualMachineScaleSets")) {
        azure.vm_type = VmType::Vmss;
    }
    let named = |name: String| AzureName::try_from(name).ok();
    let cluster = properties.at("ClusterID").text();
    if !cluster.is_empty() {
        azure.vnet_name = named(format!("aks-vnet-{cluster}"));
        azure.subnet_name = named("aks-subnet".to_owned());
        azure.security_group_name = named(format!("aks-agentpool-{cluster}-nsg"));
        azure.route_table_name = named(format!("aks-agentpool-{cluster}-routetable"));
        if let Some(first) = pools.get(1).filter(|pool| is(pool, "AvailabilitySet")) {
            let set = format!("{}-availabilitySet-{cluster}", first.at("name").text());
            let key = "primaryAvailabilitySetName".to_owned();
            azure.extra.insert(key, json!(set));
        }
    }
    let mut subnets = pools.iter().take(2).map(|pool| pool.at("vnetSubnetID"));
    let Some(id) = subnets.find(|id| !id.text().is_empty()) else {
        return;
    };
    match Vec::from_iter(id.text().split('/'))[..] {
        ["", _, _, _, group, _, _, _, network, _, subnet] => {
            azure.vnet_resource_group = id.narrow(group);
            azure.vnet_name = id.narrow(network);
            azure.subnet_name = id.narrow(subnet);
        }
        _ => id.fault("is not the resource id of a subnet"),
    }
}
