//! What `windows_settings.json` and the Windows build script add to a job's variables.

use super::environment::{Environment, Value};
use super::template::{Object, scalar};
use crate::import::checkout::{self, Checkout};
use crate::import::image::Image;
use crate::plan::steps::IMAGE_DATE;
use crate::workspace::windows_settings::WindowsSettings;
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;

const PATH: &str = "vhdbuilder/packer/windows/windows_settings.json";
/// Set for an image that their pipeline would not build, to the reason.
pub const SKIPPED: &str = "VHD_SKIPPED";

#[derive(Default, Deserialize)]
pub struct Settings {
    #[serde(rename = "WindowsBaseVersions")]
    bases: BTreeMap<String, Object>,
    /// The setting `windows_settings` can take the file, which a fork may have reshaped.
    #[serde(skip)]
    is_usable: bool,
}

impl Settings {
    pub fn read(checkout: &Checkout) -> Result<Self> {
        let Some(source) = checkout.optional_text(PATH)? else {
            return Ok(Self::default());
        };
        Ok(Self {
            is_usable: WindowsSettings::parse(&source).is_ok(),
            ..checkout::parse_json(&source)?
        })
    }

    /// Leaves the base to the file, so that it stays the one place to update.
    pub fn hand_over_base(&self, sku: &str, image: &mut Image) {
        let Some(base) = self.bases.get(sku).filter(|_| self.is_usable) else {
            return;
        };
        let is_from_file = |key: &str, field: &str| {
            let ours = image.settings.get(key);
            let ours = ours.map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
            ours.is_some() && ours == base.get(field).map(scalar)
        };
        let mut keys = vec![
            ("base.sku", "base_image_sku"),
            ("base.version", "base_image_version"),
            ("base.publisher", "base_image_publisher"),
            ("base.offer", "base_image_offer"),
            ("disk_gb", "os_disk_size"),
        ];
        // The file would win over a value of the template's own.
        let clashes =
            |(key, field): &(&str, &str)| base.contains_key(*field) && !is_from_file(key, field);
        if image.text("sku") != Some(sku) || keys.iter().any(clashes) {
            return;
        }
        keys.retain(|(key, field)| is_from_file(key, field));
        for (key, _) in keys {
            image.settings.remove(key);
        }
        image.set("windows_settings", PATH);
        image.other_files.insert(PATH.to_owned());
    }

    pub fn apply(&self, environment: &mut Environment) {
        let sku = environment.text("WINDOWS_SKU").to_owned();
        let base = self.bases.get(&sku);
        let field = |name: &str| base?.get(name).map(scalar).filter(|text| !text.is_empty());
        environment.set_text("MODE", "windowsVhdMode");
        environment.set_text("SIG_IMAGE_NAME", format!("windows-{sku}"));
        environment.set("BUILD_DATE", Value::Outside(IMAGE_DATE.to_owned()));
        for (variable, name, default) in [
            (
                "WINDOWS_IMAGE_PUBLISHER",
                "base_image_publisher",
                "MicrosoftWindowsServer",
            ),
            ("WINDOWS_IMAGE_OFFER", "base_image_offer", "WindowsServer"),
            ("WINDOWS_IMAGE_SKU", "base_image_sku", ""),
            ("WINDOWS_IMAGE_VERSION", "base_image_version", "latest"),
            ("OS_DISK_SIZE_GB", "os_disk_size", "30"),
        ] {
            environment.set_text(variable, field(name).unwrap_or(default.to_owned()));
        }
        for (variable, given) in [
            ("WINDOWS_NANOSERVER_IMAGE_URL", "WINDOWS_NANO_IMAGE_URL"),
            ("WINDOWS_SERVERCORE_IMAGE_URL", "WINDOWS_CORE_IMAGE_URL"),
        ] {
            environment.set(variable, environment.get(given));
        }
        if let Some(gallery) = field("sig_source_gallery_name") {
            let image = environment.text("WINDOWS_IMAGE_SKU");
            let version = environment.text("WINDOWS_IMAGE_VERSION");
            let id = format!("/SharedGalleries/{gallery}/Images/{image}/Versions/{version}");
            environment.set_text("WINDOWS_SIGMODE_DIRECT_SHARED_GALLERY_IMAGE_ID", id);
        }
        if base.is_none() {
            environment.set_text(SKIPPED, format!("`{PATH}` has no base for `{sku}`"));
        } else if field("skip_vhd").as_deref() == Some("true") {
            environment.set_text(SKIPPED, format!("`{PATH}` sets `skip_vhd` for `{sku}`"));
        }
    }
}
