//! What each route answers, apart from HTTP.

use super::distros::Distros;
use super::images::{self, Galleries};
use super::json;
use super::mapping::Mapping;
use super::releases::Releases;
use super::request::Request;
use crate::verify::service::BOOTSTRAP_ROUTE;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MOST_UNKNOWN_FIELDS_NAMED: usize = 10;

pub struct Service {
    pub distros: Distros,
    pub mapping: Mapping,
    pub releases: Releases,
}

#[derive(Clone, Copy)]
pub enum Route {
    Bootstrap,
    LatestImage,
    AllImages,
}

pub struct Answer {
    pub json: Value,
    /// What the caller should know, and the reply's shape has no place for.
    pub warnings: Vec<String>,
}

impl Route {
    pub fn of(path: &str) -> Option<Self> {
        match path {
            BOOTSTRAP_ROUTE => Some(Self::Bootstrap),
            "/getlatestsigimageconfig" => Some(Self::LatestImage),
            "/getdistrosigimageconfig" => Some(Self::AllImages),
            _ => None,
        }
    }
}

impl Service {
    /// The error is all that is wrong with the request, for its sender.
    pub fn answer(&self, route: Route, body: &[u8]) -> Result<Answer, String> {
        let request = Request::new(json::object(body)?);
        let mut warnings = Vec::from_iter(self.releases.staleness());
        let json = match route {
            Route::Bootstrap => self.bootstrap(&request, &mut warnings),
            Route::LatestImage => self.latest_image(&request),
            Route::AllImages => Some(self.all_images(&request)),
        };
        request.verdict(json).map(|json| Answer { json, warnings })
    }

    fn bootstrap(&self, request: &Request, warnings: &mut Vec<String>) -> Option<Value> {
        let name = request.at("AgentPoolProfile.distro");
        let distro = self.distros.named(&name)?;
        let Some(plan) = self.distros.plan_of(distro) else {
            name.refuse("the workspace does not build this distro, and cannot provision it");
            return None;
        };
        let image = distro.image.as_ref().and_then(|image| {
            let galleries = Galleries::of(request, "ContainerService.location", &self.distros);
            galleries.require(image);
            let named = galleries.name(image, &self.releases);
            warnings.extend(named.is_none().then(|| images::lack(image)));
            named
        });
        let (made, unknown) = self.mapping.provision(request, distro, plan)?;
        let unknown = unknown.iter().take(MOST_UNKNOWN_FIELDS_NAMED);
        warnings.extend(unknown.map(|path| format!("`{path}` is unknown, and was ignored")));
        Some(json!({
            "CustomData": BASE64_STANDARD.encode(made.custom_data),
            "CSE": made.command,
            // AgentBaker names an image of AKS's in the marketplace, which has other scripts.
            "OSImageConfig": null,
            "SigImageConfig": image,
        }))
    }

    fn latest_image(&self, request: &Request) -> Option<Value> {
        let galleries = Galleries::of(request, "Region", &self.distros);
        let name = request.at("Distro");
        let Some(image) = &self.distros.named(&name)?.image else {
            name.fault("has no image, since the caller brings its own");
            return None;
        };
        galleries.require(image);
        let named = galleries.name(image, &self.releases);
        if request.verdict(Some(())).is_ok() && named.is_none() {
            name.fault(format!("has no image: {}", images::lack(image)));
        }
        Some(json!(named?))
    }

    fn all_images(&self, request: &Request) -> Value {
        let galleries = Galleries::of(request, "Region", &self.distros);
        let named = self.distros.by_name.iter().filter_map(|(name, distro)| {
            Some((
                name,
                galleries.name(distro.image.as_ref()?, &self.releases)?,
            ))
        });
        json!(BTreeMap::from_iter(named))
    }
}
