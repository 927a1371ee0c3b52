//! The account of one build: its log, its progress, and how long each part took.

use crate::image::record::{Timing, Trace};
use crate::image::size::Size;
use crate::report::pipeline::{self, Severity};
use crate::report::progress::Progress;
use crate::report::redact;
use anyhow::Result;
use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

pub struct Journal {
    pub path: PathBuf,
    pub progress: Progress,
    pub failed_step: OnceLock<String>,
    log: fs_err::File,
    failed_write: OnceLock<String>,
    trace: Mutex<Trace>,
    tasks: Mutex<Vec<Timing>>,
    size: Mutex<Option<Size>>,
    has_shared_secrets: AtomicBool,
    last_layer: Mutex<Option<LayerReached>>,
}

/// A disk of the cache that a build has passed through.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct LayerReached {
    pub key: String,
    /// Null for the base.
    pub stage: Option<String>,
}

impl Journal {
    pub fn create(label: &str, path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            progress: Progress::new(label),
            log: fs_err::File::options()
                .create(true)
                .append(true)
                .open(path)?,
            failed_step: OnceLock::new(),
            failed_write: OnceLock::new(),
            trace: Mutex::default(),
            tasks: Mutex::default(),
            size: Mutex::default(),
            has_shared_secrets: AtomicBool::new(false),
            last_layer: Mutex::default(),
        })
    }

    /// A line for the log alone.
    pub fn log(&self, text: impl Display) {
        let time = chrono::Utc::now().format("%FT%T%.3fZ");
        let text = redact::relay(&text.to_string());
        let lines: String = text
            .lines()
            .map(|line| format!("{time} {line}\n"))
            .collect();
        if let Err(error) = (&self.log).write_all(lines.as_bytes()) {
            self.failed_write.get_or_init(|| error.to_string());
        }
    }

    /// Fails if a line could not be written.
    pub fn require_whole(&self) -> Result<()> {
        match self.failed_write.get() {
            Some(error) => anyhow::bail!("{error}"),
            None => Ok(()),
        }
    }

    pub fn say(&self, text: impl Display) {
        self.log(&text);
        self.progress.say(text);
    }

    pub fn detail(&self, text: &str) {
        self.log(text);
        self.progress.detail(text);
    }

    pub fn warn(&self, text: &str) {
        self.say(format!("warning: {text}"));
        self.trace().warnings.push(redact::relay(text));
        pipeline::annotate(Severity::Warning, text, None, None);
    }

    /// Runs and times a piece of the host's work, unless the build is cancelled.
    pub fn task<T>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        crate::host::cancel::check()?;
        self.say(name);
        let start = Instant::now();
        let result = work()?;
        self.require_whole()?;
        self.tasks().push(timing(name, start));
        Ok(result)
    }

    /// From now on the guest's disk may hold a secret.
    pub fn share_secrets(&self) {
        self.has_shared_secrets.store(true, Ordering::Relaxed);
    }

    pub fn has_shared_secrets(&self) -> bool {
        self.has_shared_secrets.load(Ordering::Relaxed)
    }

    pub fn trace(&self) -> MutexGuard<'_, Trace> {
        self.trace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn size(&self) -> MutexGuard<'_, Option<Size>> {
        self.size.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn last_layer(&self) -> MutexGuard<'_, Option<LayerReached>> {
        self.last_layer
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tasks(&self) -> MutexGuard<'_, Vec<Timing>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn timing(name: &str, start: Instant) -> Timing {
    Timing {
        name: name.to_owned(),
        seconds: start.elapsed().as_millis() as f64 / 1000.0,
        cached: false,
    }
}
