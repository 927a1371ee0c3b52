//! The one place that starts programs. Each gets a process group, and none outlives `vhd`.

use super::cancel;
pub use super::child::Child;
use super::deadline::Deadline;
use super::orphans::STARTED_IN;
use anyhow::{Context, Result, bail};
use duct::Expression;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::Duration;

const LONGEST_LINE: usize = 1 << 20;
const TAIL_LINES: usize = 15;

/// Looks on `PATH`, then in the `sbin` folders that an ordinary user's `PATH` lacks.
pub fn find(program: &str) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        let metadata = path.metadata();
        metadata.is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(&search_path())
        .map(|folder| folder.join(program))
        .find(is_executable)
}

pub fn search_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    path
}

pub fn last_lines(output: &[u8], count: usize) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[must_use]
pub struct Program {
    /// Completes "cannot ...".
    purpose: String,
    name: String,
    expression: Expression,
    grace: Duration,
    cancellable: bool,
}

impl Program {
    pub fn new<A: Into<OsString>>(
        purpose: impl Into<String>,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = A>,
    ) -> Self {
        let name = program.as_ref().to_string_lossy().into_owned();
        let on_path = if name.contains('/') {
            None
        } else {
            find(&name)
        };
        let program = on_path.map_or_else(|| program.as_ref().to_owned(), OsString::from);
        Self {
            purpose: purpose.into(),
            name,
            expression: duct::cmd(program, args).unchecked(),
            grace: Duration::from_secs(10),
            cancellable: true,
        }
    }

    /// Applies duct's own settings: a folder, input, a hook.
    pub fn with(mut self, change: impl FnOnce(Expression) -> Expression) -> Self {
        self.expression = change(self.expression);
        self
    }

    pub fn within(self, folder: &Path) -> Self {
        self.with(|expression| expression.dir(folder))
            .env(STARTED_IN, folder)
    }

    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.with(|expression| expression.env(name, value))
    }

    /// How long it may take to stop after SIGTERM, before SIGKILL.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// For clean-up, which must run even after Ctrl-C.
    pub fn despite_cancel(mut self) -> Self {
        self.cancellable = false;
        self
    }

    /// Its stdout. A failure carries the end of its stderr, or else of its stdout.
    pub fn read(self) -> Result<String> {
        let (purpose, name) = (self.purpose.clone(), self.name.clone());
        let output = self.output()?;
        if !output.status.success() {
            let said = if output.stderr.is_empty() {
                &output.stdout
            } else {
                &output.stderr
            };
            let tail = last_lines(said, TAIL_LINES);
            bail!(
                "cannot {purpose}: `{name}` failed ({})\n{tail}",
                output.status
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn run(self) -> Result<()> {
        self.read().map(drop)
    }

    /// Both streams and the status, which is the caller's to judge.
    pub fn output(self) -> Result<Output> {
        let deadline = Deadline::new(format!("`{}` to {}", self.name, self.purpose));
        let ((out, out_end), (err, err_end)) = (std::io::pipe()?, std::io::pipe()?);
        let mut said = [Vec::new(), Vec::new()];
        let take = |pipe: usize, bytes: &[u8]| said[pipe].extend_from_slice(bytes);
        let status = self
            .with(|expression| expression.stdout_file(out_end).stderr_file(err_end))
            .start()?
            .follow(&[out, err], take, || deadline.check())?;
        let [stdout, stderr] = said;
        Ok(Output {
            status,
            stdout,
            stderr,
        })
    }

    /// Gives each line of stdout and stderr to `on_line` as it comes. `watch` is asked often, and
    /// its error stops the program.
    pub fn stream(
        self,
        mut on_line: impl FnMut(&str),
        watch: impl Fn() -> Result<()>,
    ) -> Result<ExitStatus> {
        let (reader, writer) = std::io::pipe()?;
        let mut give = |line: &mut Vec<u8>| {
            on_line(String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']));
            line.clear();
        };
        let mut line = Vec::new();
        let take = |_, bytes: &[u8]| {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if line.ends_with(b"\n") || line.len() >= LONGEST_LINE {
                    give(&mut line);
                }
            }
        };
        let status = self
            .with(|expression| expression.stderr_to_stdout().stdout_file(writer))
            .start()?
            .follow(&[reader], take, watch);
        if !line.is_empty() {
            give(&mut line);
        }
        status
    }

    /// Starts it in the background, with both streams added to `log`.
    pub fn start_logged(self, log: &Path) -> Result<Child> {
        let log = fs_err::File::options()
            .create(true)
            .append(true)
            .open(log)?;
        self.with(|expression| expression.stderr_to_stdout().stdout_file(log.into_file()))
            .start()
    }

    /// Runs it on the user's terminal, in the foreground process group.
    pub fn interact(self) -> Result<ExitStatus> {
        let output = self.expression.run();
        Ok(output.with_context(|| self.cannot_start())?.status)
    }

    /// Runs it with our own stdout and stderr. A cancel reaches it as SIGTERM, and it has time to clean up.
    pub fn accompany(self) -> Result<ExitStatus> {
        let child = self.start()?;
        let mut is_told = false;
        loop {
            if let Some(status) = child.wait_for(Duration::from_millis(50))? {
                return Ok(status);
            }
            anyhow::ensure!(!cancel::repeated(), cancel::Cancelled);
            if cancel::requested() && !std::mem::replace(&mut is_told, true) {
                child.signal(rustix::process::Signal::TERM);
            }
        }
    }

    /// On Linux the program gets SIGTERM when the calling thread ends.
    fn start(self) -> Result<Child> {
        if self.cancellable {
            cancel::check()?;
        }
        let expression = self.expression.stdin_null().before_spawn(|command| {
            command.process_group(0);
            #[cfg(target_os = "linux")]
            // SAFETY: the closure makes two system calls and allocates nothing.
            unsafe {
                use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
                let parent = Some(getpid());
                command.pre_exec(move || {
                    set_parent_process_death_signal(Some(Signal::TERM))?;
                    let lives = (getppid() == parent).then_some(());
                    Ok(lives.ok_or(rustix::io::Errno::SRCH)?)
                });
            }
            Ok(())
        });
        let handle = expression.start().with_context(|| self.cannot_start())?;
        Ok(Child::new(handle, self.grace, self.cancellable))
    }

    fn cannot_start(&self) -> String {
        format!("cannot {}: `{}` did not start", self.purpose, self.name)
    }
}
