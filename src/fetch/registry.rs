//! Pulls images and artifacts from OCI registries into the cache.

use super::http::{self, Response};
use super::{Blob, Fetcher, logins};
use crate::components::Reference;
use crate::image::oci::Manifest;
use crate::report::progress::Progress;
use crate::report::redact;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

pub(super) const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// One image or artifact, at its mirror if it has one.
pub struct Pull<'a> {
    pub(super) fetcher: &'a Fetcher,
    progress: &'a Progress,
    name: String,
    pub(super) source: Reference,
    pub(super) authorization: Option<String>,
}

impl<'a> Pull<'a> {
    pub fn new(fetcher: &'a Fetcher, reference: &str, progress: &'a Progress) -> Result<Self> {
        let source = Reference::parse(reference)?;
        Ok(Self {
            source: fetcher.network.mirrored_image(&source)?,
            name: reference.to_owned(),
            authorization: None,
            fetcher,
            progress,
        })
    }

    /// The first manifest. A tag can move, so it is asked for anew unless offline.
    pub fn top(&mut self, sha256: Option<&str>) -> Result<Blob> {
        let store = &self.fetcher.store;
        let remembered = store.recall(&self.name)?.filter(|_| self.fetcher.offline);
        let top = match sha256.or(remembered.as_deref()) {
            Some(sha256) => self.by_digest("manifests", &format!("sha256:{sha256}"))?,
            None => {
                let tag = self.source.tag.clone().unwrap_or_default();
                self.get(&format!("manifests/{tag}"), None)?
            }
        };
        store.remember(&self.name, &top.sha256)?;
        Ok(top)
    }

    /// Fetches all that `top` has for Linux on `arch`, and returns its size.
    pub fn contents(&mut self, top: &Blob, arch: &str) -> Result<u64> {
        let name = self.source.to_string();
        let mut manifest = Manifest::read(&top.path, &name)?;
        if let Some(own) = manifest.choice(arch, &name)? {
            manifest = Manifest::read(&self.by_digest("manifests", &own)?.path, &name)?;
        }
        let sizes = manifest
            .parts()
            .map(|part| Ok(self.by_digest("blobs", part)?.size));
        sizes.sum()
    }

    /// `kind` is `manifests` or `blobs`.
    pub fn by_digest(&mut self, kind: &str, digest: &str) -> Result<Blob> {
        let sha256 = digest.strip_prefix("sha256:").unwrap_or(digest);
        let _turn = self.fetcher.store.turn(digest)?;
        let cached = self.fetcher.cached(sha256);
        match cached.with_context(|| format!("cannot download {}", self.source))? {
            Some(blob) => Ok(blob),
            None => self.get(&format!("{kind}/{digest}"), Some(sha256)),
        }
    }

    fn get(&mut self, path: &str, sha256: Option<&str>) -> Result<Blob> {
        let url = format!("{}/{path}", self.source.endpoint());
        let (fetcher, source) = (self.fetcher, self.source.to_string());
        let attempt = || {
            let mut response = self.ask(&url)?;
            if response.status() == 401 {
                self.authorize(&response)?;
                response = self.ask(&url)?;
            }
            fetcher.receive(self.admitted(response)?, sha256, &source, self.progress)
        };
        let blob = fetcher.online(attempt);
        blob.with_context(|| format!("cannot download {source}"))
    }

    fn ask(&self, url: &str) -> Result<Response> {
        let mut headers = vec![("accept", MANIFEST_TYPES)];
        headers.extend(
            self.authorization
                .as_deref()
                .map(|it| ("authorization", it)),
        );
        self.fetcher.client.get(url, &headers)
    }

    pub(super) fn admitted(&self, response: Response) -> Result<Response> {
        let (status, registry) = (response.status(), &self.source.registry);
        if status == 401 || status == 403 {
            bail!("the registry answered {status}; log in with `docker login {registry}`");
        }
        http::successful(response)
    }

    pub(super) fn authorize(&mut self, refusal: &Response) -> Result<()> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let variable = self.fetcher.network.registry_logins.as_deref();
        self.authorization = logins::find(&self.source.registry, variable)?;
        let challenge = http::header(refusal, "www-authenticate").unwrap_or_default();
        let parameter = |name: &str| {
            challenge
                .split_once(&format!("{name}=\""))?
                .1
                .split('"')
                .next()
        };
        let is_bearer = challenge.to_lowercase().starts_with("bearer ");
        let Some(realm) = parameter("realm").filter(|_| is_bearer) else {
            return Ok(());
        };
        let is_safe = realm.starts_with("https:") || self.source.endpoint().starts_with("http:");
        ensure!(is_safe, "the registry asks for a login without HTTPS");
        let query = ["service", "scope"]
            .into_iter()
            .filter_map(|key| Some((key, parameter(key)?)));
        let url = url::Url::parse_with_params(realm, query)?;
        let answer = http::bytes(self.admitted(self.ask(url.as_str())?)?)?;
        let grant = serde_json::from_slice::<Grant>(&answer).ok();
        let token = grant.and_then(|grant| grant.token.or(grant.access_token));
        let token = token.context("the registry gave no token")?;
        redact::register(&token);
        self.authorization = Some(format!("Bearer {token}"));
        Ok(())
    }
}
