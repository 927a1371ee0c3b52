//! The one place that starts programs. Each gets a process group, and none outlives `vhd`.

use super::cancel;
use anyhow::{Context, Result, bail};
use duct::{Expression, Handle};
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};

const CANCEL_POLL: Duration = Duration::from_millis(50);
const LONGEST_LINE: u64 = 1 << 20;
/// Marks a program and all that it starts, for `stop_orphans`.
const STARTED_IN: &str = "VHD_STARTED_IN";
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

/// Ends what a killed `vhd` started in `folder`: QEMU outlives a Packer that was killed too.
pub fn stop_orphans(folder: &Path) {
    let mark = format!("{STARTED_IN}={}", folder.display());
    for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = process
            .file_name()
            .to_str()
            .and_then(|name| Pid::from_raw(name.parse().ok()?));
        let variables = std::fs::read(process.path().join("environ")).unwrap_or_default();
        let mut variables = variables.split(|&byte| byte == 0);
        if let Some(pid) = pid.filter(|_| variables.any(|pair| pair.starts_with(mark.as_bytes()))) {
            // It may have ended already.
            let _ = rustix::process::kill_process(pid, Signal::TERM);
        }
    }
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
        self.with(|expression| expression.stdout_capture().stderr_capture())
            .start()?
            .wait()
    }

    /// Gives each line of stdout and stderr to `on_line` as it comes.
    pub fn stream(self, mut on_line: impl FnMut(&str) + Send) -> Result<ExitStatus> {
        let (reader, writer) = std::io::pipe()?;
        let child = self
            .with(|expression| expression.stderr_to_stdout().stdout_file(writer))
            .start()?;
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut reader = BufReader::new(reader);
                let mut line = Vec::new();
                while let Ok(1..) = (&mut reader)
                    .take(LONGEST_LINE)
                    .read_until(b'\n', &mut line)
                {
                    on_line(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']));
                    line.clear();
                }
            });
            let status = child.wait().map(|output| output.status);
            drop(child);
            status
        })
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

    /// On Linux the program gets SIGTERM when the calling thread ends.
    fn start(self) -> Result<Child> {
        if self.cancellable {
            cancel::check()?;
        }
        let expression = self.expression.stdin_null().before_spawn(|command| {
            command.process_group(0);
            #[cfg(target_os = "linux")]
            // SAFETY: the closure makes one system call and allocates nothing.
            unsafe {
                use rustix::process::set_parent_process_death_signal;
                command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
            }
            Ok(())
        });
        Ok(Child {
            handle: expression.start().with_context(|| self.cannot_start())?,
            grace: self.grace,
            cancellable: self.cancellable,
        })
    }

    fn cannot_start(&self) -> String {
        format!("cannot {}: `{}` did not start", self.purpose, self.name)
    }
}

/// A running program. Dropping it stops its whole process group.
pub struct Child {
    handle: Handle,
    grace: Duration,
    cancellable: bool,
}

impl Child {
    /// Its status, if it ends within `time`.
    pub fn wait_for(&self, time: Duration) -> Result<Option<ExitStatus>> {
        Ok(self.handle.wait_timeout(time)?.map(|output| output.status))
    }

    fn wait(&self) -> Result<Output> {
        loop {
            let output = self.handle.wait_timeout(CANCEL_POLL)?;
            if self.cancellable {
                cancel::check()?;
            }
            if let Some(output) = output {
                return Ok(output.clone());
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        let groups = self.handle.pids().into_iter();
        for group in groups.filter_map(|pid| Pid::from_raw(pid as i32)) {
            // The group may have ended already.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(Signal::TERM);
        let deadline = Instant::now() + self.grace;
        while matches!(self.wait_for(CANCEL_POLL), Ok(None))
            && Instant::now() < deadline
            && !cancel::repeated()
        {}
        self.signal(Signal::KILL);
        let _ = self.handle.wait_timeout(self.grace);
    }
}
