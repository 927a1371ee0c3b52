//! Plain HTTP through the gateway, which is kept in the cache for `--offline`.

use super::route::Route;
use super::wire::{self, Request};
use super::{Refusal, Shared};
use crate::components::shown;
use crate::fetch::kept::{ABSENT, UNSEEN};
use crate::fetch::{Blob, http};
use crate::plan::components::CACHE_PATH;
use anyhow::{Result, bail};
use std::io::{self, Write};
use std::net::TcpStream;
use url::Url;

/// Conditions and ranges are not passed on, so that each answer is a whole file.
const PASSED_ON: [&str; 4] = ["accept", "authorization", "cookie", "user-agent"];
const PASSED_BACK: [&str; 3] = ["content-type", "last-modified", "www-authenticate"];

pub enum Answer {
    Cached(Blob),
    Absent,
    Fresh(Box<http::Response>),
}

/// The name of such a file changes with its content.
fn never_changes(url: &str) -> bool {
    url.ends_with(".deb") || url.ends_with(".rpm") || url.contains("/by-hash/")
}

/// What takes a login, a token or a secret to get stays out of the cache.
fn is_public(request: &Request) -> bool {
    let has_login = request.headers.iter().any(|(name, _)| http::is_login(name));
    let url = request.target.as_str();
    !has_login && shown(url) == url && crate::report::redact::mask(url) == url
}

impl Shared {
    /// An index at a snapshot is another file than today's.
    fn cache_name(&self, Route { url, is_today }: &Route) -> String {
        match &self.fetcher.network.apt_snapshot {
            Some(snapshot) if !never_changes(url) && !is_today => format!("{url} at {snapshot}"),
            _ => url.to_owned(),
        }
    }

    fn remember(&self, route: &Route, answer: &str) -> Result<()> {
        self.fetcher.note_answer(&route.url, answer)?;
        self.fetcher.store.remember(&self.cache_name(route), answer)
    }

    /// A SHA-256 or `ABSENT`, if the server need not or cannot be asked.
    fn known_answer(&self, route: &Route) -> Result<Option<String>> {
        let fetcher = &self.fetcher;
        let kept = fetcher.kept.as_ref().filter(|_| !route.is_today);
        if let Some(answer) = kept.and_then(|kept| kept.answer(&route.url)) {
            return Ok(Some(answer.to_owned()));
        }
        if !fetcher.offline && !never_changes(&route.url) {
            return Ok(None);
        }
        let recalled = fetcher.store.recall(&self.cache_name(route))?;
        Ok(recalled.filter(|answer| fetcher.offline || answer != ABSENT))
    }

    pub(super) fn answer(&self, request: &Request) -> Result<Answer> {
        let (fetcher, route) = (&self.fetcher, Route::of(&request.target));
        let url = &route.url;
        if let Some(path) = url.strip_prefix(CACHE_PATH) {
            let blob = fetcher.cached(path.rsplit("sha256:").next().unwrap_or_default())?;
            return Ok(blob.map_or(Answer::Absent, Answer::Cached));
        }
        let source = match route.is_today {
            true => fetcher.network.today().mirrored(url),
            false => fetcher.network.mirrored(url),
        };
        let parsed = Url::parse(&source)?;
        self.admit(&parsed)?;
        if !is_public(request) {
            fetcher.note_answer(parsed.host_str().unwrap_or_default(), UNSEEN)?;
        } else if let Some(known) = self.known_answer(&route)? {
            let answer = match known.as_str() {
                ABSENT => Some(Answer::Absent),
                sha256 => fetcher.cached(sha256)?.map(Answer::Cached),
            };
            if let Some(answer) = answer {
                fetcher.note_answer(url, &known)?;
                return Ok(answer);
            }
        }
        if let Err(error) = fetcher.require_online() {
            bail!(Refusal(format!("{}: {error}", shown(url))));
        }
        let headers = request
            .headers
            .iter()
            .map(|(name, value)| (&**name, &**value));
        let headers: Vec<_> = headers
            .filter(|(name, _)| PASSED_ON.contains(name))
            .collect();
        let response = fetcher.online(|| {
            let client = &fetcher.client;
            let response = client.get_checked(&source, &headers, |hop| self.admit(hop))?;
            match response.status().is_server_error() {
                true => http::successful(response),
                false => Ok(response),
            }
        })?;
        if response.status() == 404 && is_public(request) {
            self.remember(&route, ABSENT)?;
        }
        Ok(Answer::Fresh(Box::new(response)))
    }

    pub(super) fn send(&self, request: &Request, answer: Answer, guest: &TcpStream) -> Result<()> {
        match answer {
            Answer::Absent => wire::send_error(guest, request, 404, "Not Found"),
            Answer::Fresh(response) => self.pass_on(request, *response, guest),
            Answer::Cached(blob) => {
                wire::send_head(guest, "200 OK", Some(blob.size), "")?;
                if request.wants_body() {
                    io::copy(&mut fs_err::File::open(blob.path)?, &mut &*guest)?;
                }
                Ok(())
            }
        }
    }

    /// The last piece is held back until the file is in the cache, since a build may end
    /// as soon as the guest has it.
    fn pass_on(&self, request: &Request, from: http::Response, mut to: &TcpStream) -> Result<()> {
        let length = from.content_length();
        let line = |name| Some(format!("{name}: {}\r\n", http::header(&from, name)?));
        let headers: String = PASSED_BACK.into_iter().filter_map(line).collect();
        wire::send_head(to, &from.status().to_string(), length, &headers)?;
        if !request.wants_body() {
            return Ok(());
        }
        let store = &self.fetcher.store;
        let is_kept = from.status() == 200 && is_public(request);
        let mut incoming = is_kept.then(|| store.incoming()).transpose()?;
        let (mut received, mut last_piece) = (0, Vec::new());
        http::each_piece(from, |piece| {
            if let Some(incoming) = &mut incoming {
                incoming.add(piece)?;
            }
            received += piece.len() as u64;
            match length {
                Some(length) if received == length => last_piece = piece.to_vec(),
                Some(_) => to.write_all(piece)?,
                None => wire::send_chunk(to, piece)?,
            }
            Ok(())
        })?;
        if let Some(incoming) = incoming {
            let blob = self.fetcher.used(incoming.keep(None)?)?;
            self.remember(&Route::of(&request.target), &blob.sha256)?;
        }
        match length {
            Some(_) => Ok(to.write_all(&last_piece)?),
            None => wire::send_chunk(to, &[]),
        }
    }
}
