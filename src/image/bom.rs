//! `image-bom.json`: the container images on an image. The guest writes it, in AgentBaker's shape.

use serde::Deserialize;

pub const FILE_NAME: &str = "image-bom.json";

#[derive(Debug, Deserialize)]
pub struct Bom {
    pub sku: String,
    /// AgentBaker writes an empty list as `null`.
    #[serde(rename = "imageBom")]
    pub images: Option<Vec<Image>>,
}

#[derive(Debug, Deserialize)]
pub struct Image {
    #[serde(default)]
    pub id: String,
    /// Not on Windows.
    pub bytes: Option<i64>,
    #[serde(rename = "repoTags")]
    pub tags: Option<Vec<String>>,
}
