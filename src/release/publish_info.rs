//! What was published, and `vhd-publishing-info.json` in the shape that AgentBaker's consumers read: all of it text.

use crate::azure::blob::Upload;
use crate::azure::traits::Traits;
use crate::host::files;
use crate::image::record::{BaseUsed, Record};
use crate::workspace::azure::Azure;
use crate::workspace::azure_names::VersionId;
use crate::workspace::manifest::Family;
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;

pub const FILE_NAME: &str = "vhd-publishing-info.json";

#[derive(Serialize)]
pub struct Published {
    pub target: String,
    pub image_version: String,
    pub id: VersionId,
    /// Null unless the image holds one release.
    pub kubernetes_version: Option<String>,
    pub vhd_url: Option<String>,
    pub end_of_life: Option<String>,
    /// Replicas by region.
    pub regions: BTreeMap<String, u64>,
    /// False if it had been published before.
    pub created: bool,
    /// Null unless this run had a VHD to send.
    pub upload: Option<Upload>,
}

impl Published {
    /// The `image` of an `AzureMachineTemplate`, as YAML.
    pub fn machine_template_image(&self) -> String {
        let VersionId {
            gallery,
            definition,
            version,
        } = &self.id;
        let fields = [
            ("subscriptionID", &gallery.subscription),
            ("resourceGroup", &gallery.group),
            ("gallery", &gallery.name),
            ("name", definition),
            ("version", version),
        ];
        let fields = fields.map(|(key, value)| format!("\n    {key}: {}", json!(value)));
        let release = self.kubernetes_version.as_deref().unwrap_or_default();
        format!(
            "# For machines of version v{release}.\nimage:\n  computeGallery:{}",
            fields.concat()
        )
    }
}

pub fn write(folder: &Path, record: &Record, azure: &Azure, published: &Published) -> Result<()> {
    let traits = Traits::new(&record.image, azure);
    let mut info = json!({
        "vhd_url": published.vhd_url.as_deref().unwrap_or_default(),
        "os_name": traits.os_type,
        "sku_name": record.definition,
        "offer_name": azure.offer_name.as_ref().unwrap_or(&record.image.os),
        "hyperv_generation": traits.generation,
        "image_architecture": traits.architecture,
        "image_version": record.image_version,
        "replication_inverse": azure.replication_inverse.map_or(1, u16::from).to_string(),
    });
    if record.image.family == Family::Linux {
        let (sku, version) = match &record.base {
            BaseUsed::Marketplace { sku, version, .. } => (sku.as_str(), version.as_str()),
            _ => ("", ""),
        };
        info["sku_name"] = json!(record.sku);
        // Not the candidate, which `vhd gc` will delete.
        info["captured_sig_resource_id"] = json!(published.id);
        info["publisher_base_image_sku"] = json!(sku);
        info["publisher_base_image_version"] = json!(version);
    }
    let text = serde_json::to_string_pretty(&info)? + "\n";
    files::write_atomically(&folder.join(FILE_NAME), text)
}
