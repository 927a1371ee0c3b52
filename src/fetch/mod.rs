//! Everything that `vhd` downloads, for itself or for a local guest, and the cache that keeps it.

mod address;
mod busy;
mod components;
mod gateway;
pub mod http;
mod kept;
mod logins;
pub mod probe;
pub mod proxy;
mod push;
mod registry;
mod store;

pub use gateway::Gateway;
pub use kept::{Keeper, Kept};
pub use push::Push;
pub use registry::Pull;
pub use store::Blob;

use crate::components::shown;
use crate::host;
use crate::plan::network::Network;
use crate::report::progress::Progress;
use anyhow::{Context, Result, bail, ensure};
use http::Client;
use indicatif::HumanBytes;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use store::Store;

const ATTEMPTS: u32 = 5;
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// Cheap to clone, and safe to use from many threads and processes at once.
#[derive(Clone)]
pub struct Fetcher {
    client: Arc<Client>,
    store: Arc<Store>,
    network: Arc<Network>,
    kept: Option<Arc<Kept>>,
    keeper: Option<Keeper>,
    offline: bool,
}

impl Fetcher {
    /// If `offline`, all comes from the cache and no connection is made.
    pub fn new(network: &Network, offline: bool) -> Result<Self> {
        let kept = network.kept_in.as_deref().map(Kept::open).transpose()?;
        Ok(Self {
            kept: kept.map(Arc::new),
            keeper: network.keep_in.clone().map(Keeper),
            client: Arc::new(Client::new(network)?),
            store: Arc::new(Store::at(host::cache_dir()?.join("downloads"))),
            network: Arc::new(network.clone()),
            offline,
        })
    }

    /// One that leaves the cache alone.
    pub fn storing_in(self, folder: std::path::PathBuf) -> Self {
        let store = Arc::new(Store::at(folder));
        Self { store, ..self }
    }

    /// With a digest it is downloaded once, and checked at each use. Without one its server is
    /// asked whether it has changed, and offline it is the one last seen.
    pub fn download(&self, url: &str, sha256: Option<&str>, progress: &Progress) -> Result<Blob> {
        /// So that all targets of one command get the same bytes.
        static ASKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let asked = || ASKED.lock().unwrap_or_else(PoisonError::into_inner);
        let sha256 = sha256.map(str::to_lowercase);
        let _turn = self.store.turn(url)?;
        let known = match &sha256 {
            Some(sha256) => Some(sha256.clone()),
            None => self.store.recall(url)?,
        };
        let cached = known.map(|sha256| self.cached(&sha256)).transpose();
        match cached.with_context(|| cannot_download(url))?.flatten() {
            Some(blob) if sha256.is_some() || self.offline || asked().contains(url) => Ok(blob),
            last_seen => {
                let blob = self.download_now(url, sha256.as_deref(), last_seen, progress)?;
                asked().insert(url.to_owned());
                Ok(blob)
            }
        }
    }

    /// Dates are too coarse to show a change, so only an ETag spares the transfer.
    fn download_now(
        &self,
        url: &str,
        sha256: Option<&str>,
        last_seen: Option<Blob>,
        progress: &Progress,
    ) -> Result<Blob> {
        let source = self.network.mirrored(url);
        let tag_of = |blob: &Blob| format!("the ETag of {} at {source}", blob.sha256);
        let tag = last_seen.as_ref().map(|it| self.store.recall(&tag_of(it)));
        let tag = tag.transpose()?.flatten();
        let attempt = || {
            let condition = Vec::from_iter(tag.as_deref().map(|tag| ("if-none-match", tag)));
            let response = self.client.get(&source, &condition)?;
            if let Some(blob) = last_seen.clone().filter(|_| response.status() == 304) {
                return Ok(blob);
            }
            let tag = http::header(&response, "etag").map(str::to_owned);
            let blob = self.receive(http::successful(response)?, sha256, &shown(url), progress)?;
            if let Some(tag) = tag {
                self.store.remember(&tag_of(&blob), &tag)?;
            }
            Ok(blob)
        };
        let blob = self.online(attempt).with_context(|| match last_seen {
            Some(_) => format!(
                "cannot tell whether {} has changed, and only `--offline` or a lock takes the cached copy on trust",
                shown(&source)
            ),
            None => cannot_download(&source),
        })?;
        self.store.remember(url, &blob.sha256)?;
        Ok(blob)
    }

    fn online<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        self.require_online()?;
        http::retrying(ATTEMPTS, attempt)
    }

    fn require_online(&self) -> Result<()> {
        ensure!(
            !self.offline,
            "it is not in the cache; run once without `--offline`"
        );
        Ok(())
    }

    /// A damaged file is dropped, so that it is downloaded again.
    fn cached(&self, sha256: &str) -> Result<Option<Blob>> {
        if let Some(kept) = &self.kept
            && let Some(blob) = kept.blob(sha256)?
        {
            return self.used(blob).map(Some);
        }
        match self.store.verified(sha256)? {
            store::Found::Intact(blob) => self.used(blob).map(Some),
            store::Found::Damaged if self.offline => {
                bail!("the cached copy does not have its SHA-256, {sha256}, and was removed")
            }
            store::Found::Damaged => {
                crate::report::note(format!(
                    "warning: the cached download {sha256} is damaged, and will be fetched again"
                ));
                Ok(None)
            }
            store::Found::Nothing => Ok(None),
        }
    }

    fn receive(
        &self,
        response: http::Response,
        sha256: Option<&str>,
        label: &str,
        progress: &Progress,
    ) -> Result<Blob> {
        let total = response.content_length();
        let of_total = total.map_or(String::new(), |total| format!(" of {}", HumanBytes(total)));
        let mut incoming = self.store.incoming()?;
        let (mut received, mut shown_at) = (0, Instant::now());
        http::each_piece(response, |piece| {
            received += piece.len() as u64;
            if shown_at.elapsed() > PROGRESS_EVERY {
                shown_at = Instant::now();
                progress.detail(&format!("{}{of_total}, {label}", HumanBytes(received)));
            }
            incoming.add(piece)
        })?;
        self.used(incoming.keep(sha256)?)
    }

    fn used(&self, blob: Blob) -> Result<Blob> {
        self.keeper.iter().try_for_each(|it| it.add(&blob))?;
        Ok(blob)
    }

    fn note_answer(&self, url: &str, answer: &str) -> Result<()> {
        self.keeper.iter().try_for_each(|it| it.note(url, answer))
    }
}

fn cannot_download(url: &str) -> String {
    format!("cannot download {}", shown(url))
}
