//! The `VHD_` variables that tell steps, checks and generators which image they work on.

use super::Scope;
use super::settings::Settings;
use super::template::Values;
use crate::workspace::settings::Platform;
use crate::workspace::target::Target;
use serde_json::json;

/// For checks: the name of the bake, or nothing.
pub const PIS: &str = "VHD_PIS";
/// For checks in a container: the reason to give for what they skip.
pub const NATIVE: &str = "VHD_NATIVE";

pub fn of(target: &Target, sku: &str, builder: &str, platform: Platform) -> [(String, String); 9] {
    [
        ("VHD_OS", target.os.as_str()),
        ("VHD_OS_VERSION", target.os_version.as_deref().unwrap_or("")),
        ("VHD_ARCH", target.arch.as_str()),
        ("VHD_BUILDER", builder),
        ("VHD_PLATFORM", &platform.to_string()),
        ("VHD_TARGET", &target.name),
        ("VHD_SKU", sku),
        ("VHD_GENERATION", &target.generation.to_string()),
        ("VHD_FEATURES", &target.features.join(" ")),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()))
}

/// The same for a template, but for the image's version.
pub(super) fn for_templates(scope: &Scope<'_>, settings: &Settings) -> Values {
    let target = scope.target;
    let mut values = json!({
        "target": target.name,
        "os": target.os,
        "os_version": target.os_version.as_deref().unwrap_or_default(),
        "arch": target.arch,
        "generation": target.generation,
        "features": target.features,
        "sku": settings.sku,
        "builder": scope.builder,
        "platform": settings.platform,
        "vars": settings.vars,
    });
    if let Some(release) = &settings.kubernetes_version {
        values["kubernetes_version"] = json!(release);
    }
    let paths = scope.workspace.set_paths();
    let optional = paths.filter(|path| ["vars", "kubernetes_version"].contains(&&*path[0]));
    Values {
        of_target: values,
        of_others: optional.map(|path| path.join(".")).collect(),
    }
}
