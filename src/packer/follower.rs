//! Follows Packer's events: which step runs, for how long, and what it last said.

use super::events::Event;
use super::journal::{Journal, timing};
use super::places::Places;
use super::recipe::Recipe;
use crate::host::deadline::Deadline;
use crate::image::size::Size;
use crate::plan::Plan;
use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

const TAIL_LINES: usize = 20;
/// What Packer says around a script, which would crowd out the script's own last words.
const PACKER_CHATTER: [&str; 9] = [
    "Running local shell script:",
    "Provisioning with shell script:",
    "Provisioning with powershell script:",
    "Provisioning with Powershell",
    "Uploading ",
    "Downloading ",
    "The VM will be run headless",
    "view the screen of the VM",
    "vnc://",
];
const CLEANUP_BEGINS: &str = "Provisioning step had errors";
/// For a guest that no longer answers, and so cannot end a step itself.
const AFTER_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_REBOOT: Duration = Duration::from_secs(45 * 60);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    message: String,
    /// The guest has not said why, so it may have stopped answering.
    pub is_unexplained: bool,
}

pub struct Follower<'a> {
    journal: &'a Journal,
    plan: &'a Plan,
    /// Those that the runner has yet to announce. Any other announcement is a step's own text.
    expected: VecDeque<String>,
    pub deadline: Deadline,
    /// The runner's operation, such as `step:packages`.
    running: Option<(String, Instant)>,
    tail: VecDeque<String>,
    places: Places,
    is_cleaning_up: bool,
    cause: Option<String>,
    /// What the guest has said so far of the finished image's size, if it is to measure that.
    size: Option<String>,
    pub is_sealed: bool,
}

impl<'a> Follower<'a> {
    pub fn new(journal: &'a Journal, recipe: &Recipe<'a>) -> Self {
        let segments = recipe.segments().into_iter();
        Self {
            journal,
            plan: recipe.plan,
            expected: segments.flat_map(|segment| segment.operations).collect(),
            deadline: Deadline::new("the guest"),
            running: None,
            tail: VecDeque::new(),
            places: Places::default(),
            is_cleaning_up: false,
            cause: None,
            size: recipe.measures_size.then(String::new),
            is_sealed: false,
        }
    }

    pub fn follow(&mut self, event: Event) {
        match event {
            Event::Line(line) => self.read(&line),
            Event::Note(text) => {
                self.journal.log(&text);
                if self.running.is_none() {
                    text.lines().for_each(|line| self.remember(line));
                }
            }
            Event::Cause(cause) => self.cause = Some(cause),
        }
    }

    fn read(&mut self, line: &str) {
        self.is_cleaning_up |= line.starts_with(CLEANUP_BEGINS);
        let step = self.running.as_ref().and_then(|(name, _)| step_name(name));
        if self.places.read(self.plan, step, line) {
            return;
        }
        let announced = line.strip_prefix("vhd-begin ");
        if let Some(operation) = (self.expected).pop_front_if(|next| announced == Some(next)) {
            match step_name(&operation) {
                Some(name) => self.journal.say(format!("step {name}")),
                None => self.journal.log(line),
            }
            self.end_operation();
            self.deadline = self.deadline_of(&operation);
            self.running = Some((operation, Instant::now()));
            self.tail.clear();
            self.places = Places::default();
        } else if let Some(warning) = line.strip_prefix("vhd-warning ") {
            self.journal.warn(warning);
        } else if let (Some(piece), Some("seal")) =
            (line.strip_prefix("vhd-size "), self.operation())
        {
            self.size.iter_mut().for_each(|size| *size += piece.trim());
        } else if line == "vhd-sealed" && self.operation() == Some("seal") {
            let warn = |why: &_| {
                self.journal
                    .warn(&format!("the image's size is not recorded: {why:#}"))
            };
            *self.journal.size() = self
                .size
                .as_ref()
                .and_then(|it| Size::decode(it).inspect_err(warn).ok());
            self.deadline = Deadline::new("Packer to finish");
            self.is_sealed = true;
        } else if PACKER_CHATTER.iter().any(|start| line.starts_with(start)) {
            self.journal.log(line);
        } else if !line.trim().is_empty() {
            self.journal.detail(line);
            self.remember(line);
        }
    }

    fn operation(&self) -> Option<&str> {
        self.running.as_ref().map(|(name, _)| name.as_str())
    }

    fn deadline_of(&self, operation: &str) -> Deadline {
        let mut steps = self.plan.steps.iter();
        let step = steps.find(|step| step_name(operation) == Some(&step.name));
        match step.and_then(|step| step.timeout_minutes) {
            _ if operation.starts_with("reboot") => Deadline::after(LONGEST_REBOOT, "the guest"),
            Some(minutes) => {
                let limit = Duration::from_secs(u64::from(minutes) * 60) + AFTER_TIMEOUT;
                Deadline::after(limit, "the guest")
            }
            None => Deadline::new("the guest"),
        }
    }

    pub fn has_seen_all(&self) -> bool {
        self.expected.is_empty()
    }

    fn remember(&mut self, line: &str) {
        if !self.is_cleaning_up && !line.trim().is_empty() {
            self.tail.push_back(line.to_owned());
            if self.tail.len() > TAIL_LINES {
                self.tail.pop_front();
            }
        }
    }

    pub fn end_operation(&mut self) {
        if let Some((operation, start)) = self.running.take()
            && let Some(name) = step_name(&operation)
        {
            self.journal.trace().steps.push(timing(name, start));
            let (done, all) = (self.journal.trace().steps.len(), self.plan.steps.len());
            self.journal.progress.reach(done as u64, all as u64);
        }
    }

    /// Why Packer has failed, unless the runner has said so already.
    pub fn cause(&self, status: ExitStatus) -> Option<String> {
        match &self.cause {
            Some(cause) if cause.starts_with("Script exited") => None,
            // A template that Packer refuses is explained in its last lines.
            None if self.running.is_none() && status.code() == Some(1) => None,
            None => Some(format!("Packer was stopped ({status})")),
            cause => cause.clone(),
        }
    }

    pub fn failure(&self, cause: Option<String>) -> anyhow::Error {
        let running = self.operation();
        let mut message = match running.map(|operation| (operation, step_name(operation))) {
            _ if self.is_sealed => "Packer failed after the last step".to_owned(),
            Some((_, Some(step))) => {
                self.journal.failed_step.get_or_init(|| step.to_owned());
                format!("step `{step}` failed")
            }
            Some((operation, None)) => format!("the guest's `{operation}` failed"),
            None => "Packer failed".to_owned(),
        };
        let is_unexplained = cause.is_some() && !self.is_sealed;
        message.extend(cause.map(|cause| format!(": {cause}")));
        message.extend(self.tail.iter().map(|line| format!("\n  | {line}")));
        message += &self.places.lines();
        Failure {
            message,
            is_unexplained,
        }
        .into()
    }
}

fn step_name(operation: &str) -> Option<&str> {
    let (verb, name) = operation.split_once(':')?;
    (verb != "unpack").then_some(name)
}
