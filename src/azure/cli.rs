//! Runs `az`, and tries again when Azure is busy.

use crate::host::process::{self, Program};
use crate::host::{self, cancel};
use crate::report::{self, Problem, pattern};
use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::de::DeserializeOwned;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

static TRANSIENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\((?:\w*Throttled|TooManyRequests\w*|RetryableError|AnotherOperationInProgress|InternalServerError|ServiceUnavailable|BadGateway|GatewayTimeout)\)|Too Many Requests|Connection (?:aborted|reset)|Max retries exceeded|Read timed out",
    )
});
static ASKED_PAUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"again after '?([0-9]+)'? seconds"));
static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\((?:Resource|ParentResource|ResourceGroup|GalleryImage)?NotFound\)")
});

/// One command. It must be safe to repeat.
#[must_use]
pub struct Az {
    /// Completes "cannot ...".
    purpose: String,
    args: Vec<String>,
    is_clean_up: bool,
}

impl Az {
    /// `command` is such as `sig image-version list`.
    pub fn new(purpose: impl Into<String>, command: &str) -> Self {
        Self {
            purpose: purpose.into(),
            args: command.split(' ').map(str::to_owned).collect(),
            is_clean_up: false,
        }
    }

    pub fn flag(self, name: &str, value: impl ToString) -> Self {
        self.list(name, [value])
    }

    pub fn optional(self, name: &str, value: Option<impl ToString>) -> Self {
        value
            .into_iter()
            .fold(self, |az, value| az.flag(name, value))
    }

    pub fn switch(mut self, name: &str) -> Self {
        self.args.push(name.to_owned());
        self
    }

    pub fn list(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut az = self.switch(name);
        az.args
            .extend(values.into_iter().map(|value| value.to_string()));
        az
    }

    pub fn despite_cancel(mut self) -> Self {
        self.is_clean_up = true;
        self
    }

    pub fn run(self) -> Result<()> {
        self.answer().map(drop)
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let answer = self.answer()?;
        let is_silent = answer.trim_ascii().is_empty();
        serde_json::from_slice(if is_silent { b"null" } else { &answer })
            .with_context(|| format!("cannot {}: `az` gave an unexpected answer", self.purpose))
    }

    /// `None` only if Azure says that there is no such thing.
    pub fn find<T: DeserializeOwned>(self) -> Result<Option<T>> {
        match self.json() {
            Err(error) if NOT_FOUND.is_match(&error.to_string()) => Ok(None),
            result => result.map(Some),
        }
    }

    fn answer(&self) -> Result<Vec<u8>> {
        if process::find("az").is_none() {
            let problem = Problem::new(format!("cannot {}: `az` is not installed", self.purpose));
            return Err(problem
                .help("install the Azure CLI, and run `az login`")
                .into());
        }
        let mut failures = 0;
        loop {
            let output = self.program().output()?;
            if output.status.success() {
                return Ok(output.stdout);
            }
            let complaint = String::from_utf8_lossy(&output.stderr);
            failures += 1;
            let Some(cause) = TRANSIENT.find(&complaint).filter(|_| failures < ATTEMPTS) else {
                bail!("cannot {}: `az` failed\n{}", self.purpose, complaint.trim());
            };
            let asked = ASKED_PAUSE.captures(&complaint);
            let asked = asked.and_then(|found| found[1].parse().ok());
            let time = asked.map_or(FIRST_PAUSE * 2u32.pow(failures - 1), Duration::from_secs);
            let time = adjusted(time.min(LONGEST_PAUSE));
            report::note(format!(
                "cannot {} yet: {}; trying again in {} s",
                self.purpose,
                cause.as_str().trim_matches(['(', ')']),
                time.as_secs()
            ));
            match self.is_clean_up {
                true if !cancel::repeated() => std::thread::sleep(time),
                _ => sleep(time)?,
            }
        }
    }

    fn program(&self) -> Program {
        let args = self.args.iter().map(String::as_str);
        let args = args.chain(["--output", "json", "--only-show-errors"]);
        let program = Program::new(&self.purpose, "az", args);
        match self.is_clean_up {
            true => program.despite_cancel(),
            false => program,
        }
    }
}

/// `VHD_RETRY_SECONDS` replaces every pause before another attempt.
pub fn adjusted(pause: Duration) -> Duration {
    let seconds = host::variable("VHD_RETRY_SECONDS").and_then(|text| text.parse().ok());
    seconds.map_or(pause, Duration::from_secs)
}

/// Ends early on Ctrl-C.
pub fn sleep(time: Duration) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < time {
        cancel::check()?;
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(cancel::check()?)
}
