//! What `[[set]]` can say about a target, as written. `plan::settings` has the resolved form.

use super::azure::Azure;
use super::declarations::{KernelArgument, Kind};
use super::machine::Machine;
use super::node::NodeSettings;
use super::release::KubernetesRelease;
use super::values::{RelativePath, Text, Variable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroU16;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A name pattern for the SKU in the BOM. By default, the target's name.
    pub sku: Option<String>,
    /// A name pattern for the gallery image definition. By default, the SKU.
    pub definition: Option<String>,
    /// Why the target cannot be built. It is still listed and planned; `""` lifts this.
    pub unsupported: Option<String>,
    /// The size of the OS disk in GiB. By default 30.
    pub disk_gb: Option<NonZeroU16>,
    /// The Kubernetes minors to cache, such as `["1.35"]`. By default, all that are listed.
    pub kubernetes: Option<Vec<Text>>,
    /// The one Kubernetes release of the image, such as `1.34.3`, for components to name.
    /// `--kubernetes-version` replaces it.
    pub kubernetes_version: Option<KubernetesRelease>,
    /// Arguments to add to the kernel's command line. Unlike other settings, those of all rules add up.
    pub kernel_arguments: Vec<KernelArgument>,
    /// The forms in which a local build writes its disk. By default `["vhd"]`, and for a `container` always `["oci"]`.
    pub outputs: Option<Vec<DiskFormat>>,
    /// Where the image is to boot. By default `azure`; a `generic` one has no agent, and reads a NoCloud seed.
    pub platform: Platform,
    /// The image is a root for systemd-nspawn, which has no kernel of its own. `platform` then has no effect.
    pub container: bool,
    /// Why the target cannot have declarations of a kind, such as `package`; `""` lifts this.
    #[schemars(with = "BTreeMap<String, String>")]
    pub refuses: BTreeMap<Kind, String>,
    /// The addresses of the base's own apt sources, by which `vhd lock --apt-snapshot` knows whether
    /// it has any effect. With `[]`, the target has no apt.
    pub apt_sources: Option<Vec<String>>,
    /// Variables for every step.
    pub env: BTreeMap<Variable, Text>,
    /// Variables for only those steps that list them in `vars`. The values are name patterns.
    pub vars: BTreeMap<Variable, Text>,
    /// Windows only: `BUILD.UBR` after patching. By default, that of the base.
    pub patch_level: Option<String>,
    /// Windows only: a `windows_settings.json`, with bases, patches and registry values by SKU.
    pub windows_settings: Option<RelativePath>,
    /// The marketplace image that builds on Azure start from.
    pub base: Base,
    /// What builds on this machine start from and run with.
    pub local: Local,
    /// How builds on Azure run, and where their images go.
    pub azure: Azure,
    /// How a machine made from the image becomes a node.
    pub node: NodeSettings,
    /// How `vhd machine` runs a `container`.
    pub machine: Machine,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum DiskFormat {
    Vhd,
    Qcow2,
    Oci,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Platform {
    #[default]
    Azure,
    Generic,
    #[schemars(skip)]
    Container,
}

serde_plain::derive_display_from_serialize!(DiskFormat);
serde_plain::derive_display_from_serialize!(Platform);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Base {
    /// The marketplace publisher.
    pub publisher: Option<String>,
    /// A name pattern for the offer.
    pub offer: Option<String>,
    /// A name pattern for the offer's SKU. With `""`, the target has no marketplace image.
    pub sku: Option<String>,
    /// A version, or `latest`, which is the default.
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Local {
    /// A cloud image, raw or qcow2. It wins over `bootstrap`.
    pub image: CloudImage,
    /// A Debian system made with mmdebstrap.
    pub bootstrap: Bootstrap,
    /// Memory of a `qemu` guest in MiB. By default 2048.
    pub memory_mb: Option<NonZeroU16>,
    /// Whether the powered-off disk must prove to be generalised. By default it must, if a
    /// step `generalizes`.
    pub inspect: Option<bool>,
    /// For how many hours a layer is reused, since its packages age. By default 24.
    pub layer_hours: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CloudImage {
    /// Where to download it; a name pattern. `""` unsets it.
    pub url: Option<String>,
    /// Or where it lies, absolute or in the workspace. It wins over `url`.
    pub path: Option<String>,
    /// Its SHA-256.
    pub sha256: Option<String>,
    /// Or a `SHA256SUMS` file that lists it; a name pattern.
    pub checksums_url: Option<String>,
}

impl CloudImage {
    pub fn source(&self) -> Option<&str> {
        self.path.as_deref().or(self.url.as_deref())
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bootstrap {
    /// The Debian suite, such as `bookworm`.
    pub suite: Option<String>,
    /// Lines of `sources.list`. By default Debian's own, with updates and security.
    pub sources: Vec<String>,
    /// Packages beyond apt and GRUB, as name patterns. They must include a kernel, sshd and cloud-init.
    pub packages: Vec<String>,
    /// A script that runs once inside the new system.
    pub script: Option<RelativePath>,
}
