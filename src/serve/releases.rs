//! The releases of each target, as they were last read. Requests never wait for a reading.

use crate::azure::site::SiteArgs;
use crate::host::cancel::{self, Group};
use crate::host::parallel::side_by_side;
use crate::image::version::ImageVersion;
use crate::plan::matrix::{Matrix, Row};
use crate::release::history::Source;
use crate::release::offers::{self, Offer};
use crate::report::{self, Problem};
use anyhow::{Error, Result, anyhow};
use chrono::{DateTime, SecondsFormat, Utc};
use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, Instant};

const READINGS_AT_ONCE: usize = 4;
const LONGEST_READING: Duration = Duration::from_secs(120);

/// By target.
#[derive(Default)]
pub struct Releases(RwLock<BTreeMap<String, Reading>>);

struct Reading {
    offers: Vec<Offer>,
    at: DateTime<Utc>,
    /// A later one has failed.
    is_stale: bool,
}

pub struct Reader<'a> {
    pub source: Source,
    pub matrix: &'a Matrix<'a>,
    pub rows: Vec<&'a Row>,
    pub site: &'a SiteArgs,
}

impl Releases {
    pub fn latest(&self, target: &str, region: &str, pin: Option<&ImageVersion>) -> Option<String> {
        let readings = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let mut offers = readings.get(target)?.offers.iter();
        let found = offers.find(|it| it.is_in(region) && pin.is_none_or(|pin| *pin == it.version));
        found.map(|offer| offer.version.to_string())
    }

    /// Says so if any answer is an old one.
    pub fn staleness(&self) -> Option<String> {
        let readings = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let stale = || readings.values().filter(|it| it.is_stale);
        let oldest = stale().map(|it| it.at).min()?;
        Some(format!(
            "stale: the releases of {} of {} targets cannot be read; serving those of {}",
            stale().count(),
            readings.len(),
            oldest.to_rfc3339_opts(SecondsFormat::Secs, true)
        ))
    }

    fn keep(&self, row: &Row, offers: Vec<Offer>) {
        let mut readings = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let reading = Reading {
            offers,
            at: Utc::now(),
            is_stale: false,
        };
        readings.insert(row.target.name.clone(), reading);
    }

    /// True if nothing was stale before.
    fn mark_stale(&self, row: &Row) -> bool {
        let mut readings = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let is_news = readings.values().all(|it| !it.is_stale);
        if let Some(reading) = readings.get_mut(&row.target.name) {
            reading.is_stale = true;
        }
        is_news
    }
}

impl Reader<'_> {
    /// There is no earlier answer to fall back on, so the first failure ends it.
    pub fn read_first(&self, releases: &Releases) -> Result<()> {
        let all = Group::current().nested();
        let read = |row: &&Row| match cancel::check()
            .map_err(Error::from)
            .and_then(|()| self.read(row))
        {
            Ok(offers) => {
                releases.keep(row, offers);
                Ok(())
            }
            Err(error) if all.cancel() => Err(error),
            Err(_) => Ok(()),
        };
        let results = all.run(|| side_by_side(&self.rows, READINGS_AT_ONCE, read));
        results.into_iter().collect()
    }

    /// Until it is cancelled.
    pub fn keep_reading(&self, releases: &Releases, pause: Duration) {
        while wait(pause) {
            let was_stale = releases.staleness().is_some();
            side_by_side(&self.rows, READINGS_AT_ONCE, |row| {
                self.refresh(releases, row)
            });
            match releases.staleness() {
                Some(staleness) => report::note(staleness),
                None if was_stale => report::note("the releases can be read again"),
                None => {}
            }
        }
    }

    fn refresh(&self, releases: &Releases, row: &Row) {
        if cancel::requested() {
            return;
        }
        match self.read(row) {
            Ok(offers) => releases.keep(row, offers),
            Err(error) if !cancel::requested() && releases.mark_stale(row) => {
                let name = &row.target.name;
                report::warning(&Problem::new(format!(
                    "serving the last answer for `{name}`: {error:#}"
                )));
            }
            Err(_) => {}
        }
    }

    /// An `az` that hangs must not pass for a gallery that has no news.
    fn read(&self, row: &Row) -> Result<Vec<Offer>> {
        let group = &Group::current().nested();
        let (done, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if ended.recv_timeout(LONGEST_READING) == Err(RecvTimeoutError::Timeout) {
                    group.cancel();
                }
            });
            let read = group.run(|| offers::read(self.source, self.matrix, row, self.site));
            let is_late = !group.cancel();
            drop(done);
            read.map_err(|error| match is_late {
                true => anyhow!("no answer came in {} s", LONGEST_READING.as_secs()),
                false => error,
            })
        })
    }
}

/// False if it was cancelled.
fn wait(pause: Duration) -> bool {
    let started = Instant::now();
    while started.elapsed() < pause && !cancel::requested() {
        std::thread::sleep(super::CANCEL_POLL);
    }
    !cancel::requested()
}
