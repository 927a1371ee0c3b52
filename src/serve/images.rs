//! Names a distro's image in the galleries of a request.

use super::distros::{Distros, Image, Version};
use super::releases::Releases;
use super::request::{Field, Request};
use serde::Serialize;
use std::collections::BTreeMap;

/// AgentBaker's SigImageConfig.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Named<'a> {
    resource_group: &'a str,
    gallery: &'a str,
    definition: &'a str,
    version: String,
    #[serde(rename = "SubscriptionID")]
    subscription: &'a str,
}

/// A request's `SIGConfig`.
pub struct Galleries<'a> {
    field: Field<'a>,
    by_key: BTreeMap<&'a str, Field<'a>>,
    subscription: &'a str,
    region: &'a str,
}

impl<'a> Galleries<'a> {
    /// `region` is the path of the field that names it.
    pub fn of(request: &'a Request, region: &str, distros: &Distros) -> Self {
        let config = request.at("SIGConfig");
        config.at("tenantID").required();
        let field = config.at("galleries");
        let galleries = Self {
            by_key: field.entries().into_iter().collect(),
            field,
            subscription: config.at("subscriptionID").required().unwrap_or_default(),
            region: request.at(region).text(),
        };
        for key in &distros.required_galleries {
            galleries.require_key(key);
        }
        galleries
    }

    fn require_key(&self, key: &str) {
        if !self.by_key.contains_key(key) {
            self.field.fault(format!("lacks `{key}`"));
        }
    }

    /// Gives the request a fault if it lacks the gallery of `image`.
    pub fn require(&self, image: &Image) {
        if image.resource_group.is_none() {
            self.require_key(&image.gallery);
        }
    }

    /// `None` if the request lacks its gallery, or the region has no release.
    pub fn name(&self, image: &'a Image, releases: &Releases) -> Option<Named<'a>> {
        let (gallery, resource_group) = match &image.resource_group {
            Some(group) => (image.gallery.as_str(), group.as_str()),
            None => {
                let given = self.by_key.get(image.gallery.as_str())?;
                let [name, group] =
                    ["galleryName", "resourceGroup"].map(|it| given.at(it).required());
                name.zip(group)?
            }
        };
        let version = match &image.version {
            Version::Fixed(version) => version.clone(),
            Version::Released { target, pin } => {
                releases.latest(target, self.region, pin.as_ref())?
            }
        };
        Some(Named {
            resource_group,
            gallery,
            definition: &image.definition,
            version,
            subscription: self.subscription,
        })
    }
}

/// Why a request without a fault gets no image.
pub fn lack(image: &Image) -> String {
    match &image.version {
        Version::Released {
            target,
            pin: Some(pin),
        } => {
            format!("`{target}` has no release {pin} for this region, and the distro is held to it")
        }
        Version::Released { target, .. } => format!("`{target}` has no release for this region"),
        Version::Fixed(_) => "the distro has no image".to_owned(),
    }
}
