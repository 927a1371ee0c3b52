//! A live line per activity on a terminal; plain lines elsewhere.

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(super) fn suspend(print: impl FnOnce()) {
    BARS.suspend(print);
}

/// One long activity, such as the build of a target.
pub struct Progress {
    label: String,
    bar: ProgressBar,
}

impl Progress {
    pub fn new(label: impl Into<String>) -> Self {
        let label = label.into();
        let style = ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = BARS.add(ProgressBar::new_spinner().with_style(style));
        bar.set_prefix(label.clone());
        if !BARS.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self { label, bar }
    }

    /// A milestone, which stays on the screen.
    pub fn say(&self, text: impl Display) {
        self.bar.set_message(super::redact::mask(&text.to_string()));
        super::note(format!("{}: {text}", self.label));
    }

    /// Chatter, which a terminal shows only until the next.
    pub fn detail(&self, text: &str) {
        if BARS.is_hidden() {
            super::note(format!("{}:   {text}", self.label));
        } else {
            let printable = text.replace(char::is_control, " ");
            self.bar.set_message(super::redact::mask(&printable));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
