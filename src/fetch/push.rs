//! Pushes the image of an OCI layout to a registry.

use super::http::{self, Response};
use super::registry::{MANIFEST_TYPES, Pull};
use super::{ATTEMPTS, Fetcher};
use crate::components::Reference;
use crate::host::{cancel, digest};
use crate::image::oci::{Layout, MANIFEST_TYPE, Manifest};
use crate::report::progress::Progress;
use anyhow::{Context, Result, bail};
use reqwest::Method;
use reqwest::blocking::Body;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;
use url::Url;

/// For one blob. The client's own limit is on silence, which it cannot see in an upload.
const LONGEST_UPLOAD: Duration = Duration::from_secs(2 * 60 * 60);

pub struct Push<'a> {
    /// It holds the login.
    registry: Pull<'a>,
    progress: &'a Progress,
}

struct Upload<'a> {
    path: &'a Path,
    media_type: &'a str,
}

struct Cancellable(fs_err::File);

impl Read for Cancellable {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        cancel::check().map_err(io::Error::other)?;
        self.0.read(bytes)
    }
}

impl<'a> Push<'a> {
    /// To `destination` itself, and never to its mirror.
    pub fn new(
        fetcher: &'a Fetcher,
        destination: &Reference,
        progress: &'a Progress,
    ) -> Result<Self> {
        let mut registry = Pull::new(fetcher, &destination.to_string(), progress)?;
        registry.source = destination.clone();
        Ok(Self { registry, progress })
    }

    /// The digest that the destination's tag has now.
    pub fn tagged(&mut self) -> Result<Option<String>> {
        let url = self.manifest_url()?;
        http::retrying(ATTEMPTS, || {
            let response = self.send(Method::GET, &url, None)?;
            if response.status() == 404 {
                return Ok(None);
            }
            let manifest = http::bytes(self.registry.admitted(response)?)?;
            Ok(Some(format!("sha256:{}", digest::of_bytes(manifest))))
        })
    }

    /// The tag comes last, so it never names half an image.
    pub fn image(&mut self, layout: &Layout, digest: &str) -> Result<()> {
        let path = layout.path_of(digest)?;
        for part in Manifest::read(&path, digest)?.parts() {
            http::retrying(ATTEMPTS, || self.blob(part, &layout.path_of(part)?))?;
        }
        let (url, media_type) = (self.manifest_url()?, MANIFEST_TYPE);
        let upload = Upload {
            path: &path,
            media_type,
        };
        http::retrying(ATTEMPTS, || {
            self.change(Method::PUT, &url, Some(&upload)).map(drop)
        })
    }

    fn blob(&mut self, digest: &str, path: &Path) -> Result<()> {
        let known = self.send(Method::HEAD, &self.url(&format!("blobs/{digest}"))?, None)?;
        // A registry may redirect to where it keeps the blob.
        if known.status().is_success() || known.status().is_redirection() {
            return Ok(());
        }
        let size = indicatif::HumanBytes(fs_err::metadata(path)?.len());
        self.progress.say(format!("uploading {size}"));
        let uploads = self.url("blobs/uploads/")?;
        let started = self.change(Method::POST, &uploads, None)?;
        let location = http::header(&started, "location");
        let mut url =
            uploads.join(location.context("the registry names no place for the upload")?)?;
        url.query_pairs_mut().append_pair("digest", digest);
        let media_type = "application/octet-stream";
        self.change(Method::PUT, &url, Some(&Upload { path, media_type }))
            .map(drop)
    }

    fn url(&self, path: &str) -> Result<Url> {
        Ok(Url::parse(&format!(
            "{}/{path}",
            self.registry.source.endpoint()
        ))?)
    }

    fn manifest_url(&self) -> Result<Url> {
        let tag = self.registry.source.tag.as_deref().unwrap_or_default();
        self.url(&format!("manifests/{tag}"))
    }

    fn change(
        &mut self,
        method: Method,
        url: &Url,
        upload: Option<&Upload<'_>>,
    ) -> Result<Response> {
        let response = self.send(method, url, upload)?;
        match response.status().as_u16() {
            201 | 202 => Ok(response),
            _ => bail!(
                "the registry answered {}",
                self.registry.admitted(response)?.status()
            ),
        }
    }

    /// A token for reading is refused at the first write, with the scope to ask for.
    fn send(&mut self, method: Method, url: &Url, upload: Option<&Upload<'_>>) -> Result<Response> {
        let response = self.send_once(method.clone(), url, upload)?;
        if response.status() != 401 || url.origin() != self.url("")?.origin() {
            return Ok(response);
        }
        self.registry.authorize(&response)?;
        self.send_once(method, url, upload)
    }

    fn send_once(
        &self,
        method: Method,
        url: &Url,
        upload: Option<&Upload<'_>>,
    ) -> Result<Response> {
        let mut headers = vec![("accept", MANIFEST_TYPES)];
        let is_home = url.origin() == self.url("")?.origin();
        let login = self.registry.authorization.as_deref().filter(|_| is_home);
        headers.extend(login.map(|login| ("authorization", login)));
        headers.extend(upload.map(|upload| ("content-type", upload.media_type)));
        headers.extend((method == Method::POST).then_some(("content-length", "0")));
        let mut request = self
            .registry
            .fetcher
            .client
            .request(method, url, &headers)?;
        if let Some(upload) = upload {
            let file = fs_err::File::open(upload.path)?;
            let size = file.metadata()?.len();
            request = request
                .body(Body::sized(Cancellable(file), size))
                .timeout(LONGEST_UPLOAD);
        }
        http::send(request)
    }
}
