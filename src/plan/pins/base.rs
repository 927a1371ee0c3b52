//! A base that was used, as settings.

use crate::components::shown;
use crate::components::system::BaseUsed;
use crate::plan::settings::{Base, Settings};
use crate::workspace::settings::CloudImage;

/// The settings name this base, or leave open which of its versions is used.
pub fn is_allowed(settings: &Settings, base: &BaseUsed) -> bool {
    let (image, private) = (&settings.local.image, &settings.azure.base_image_id);
    match base {
        BaseUsed::Bootstrap { suite, .. } => {
            image.source().is_none() && settings.local.bootstrap.suite.as_ref() == Some(suite)
        }
        BaseUsed::CloudImage { source, sha256 } => match &image.sha256 {
            Some(stated) => stated.eq_ignore_ascii_case(sha256),
            None => image.source().map(shown).as_ref() == Some(source),
        },
        BaseUsed::Marketplace {
            publisher,
            offer,
            sku,
            version,
        } => settings.base.as_ref().is_some_and(|own| {
            private.is_none()
                && own.name() == format!("{publisher}:{offer}:{sku}")
                && (own.version == "latest" || own.version == *version)
        }),
        BaseUsed::Gallery { id } => private.as_ref() == Some(id),
    }
}

pub fn pin(settings: &mut Settings, base: &BaseUsed) {
    let is_same_source = is_allowed(settings, base);
    let image = &mut settings.local.image;
    match base.clone() {
        BaseUsed::Bootstrap { suite, .. } => {
            *image = CloudImage::default();
            settings.local.bootstrap.suite = Some(suite);
        }
        BaseUsed::CloudImage { source, sha256 } => {
            // A record lacks the token of a URL, and the file may have been moved.
            if !is_same_source && image.source().map(shown).as_ref() != Some(&source) {
                (image.url, image.path) = match source.contains("://") {
                    true => (Some(source), None),
                    false => (None, Some(source)),
                };
            }
            (image.sha256, image.checksums_url) = (Some(sha256), None);
        }
        BaseUsed::Marketplace {
            publisher,
            offer,
            sku,
            version,
        } => {
            settings.azure.base_image_id = None;
            settings.base = Some(Base {
                publisher,
                offer,
                sku,
                version,
            });
        }
        BaseUsed::Gallery { id } => settings.azure.base_image_id = Some(id),
    }
}
