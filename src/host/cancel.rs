//! Ctrl-C and SIGTERM. The first asks work to stop and clean up; a second kills its programs.

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

static SIGNALS_SEEN: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl std::error::Error for Cancelled {}

/// Call before work that must clean up. Until then a signal ends the program at once.
pub fn watch() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            SIGNALS_SEEN.fetch_add(1, Ordering::Relaxed);
        }
    });
    Ok(())
}

pub fn requested() -> bool {
    SIGNALS_SEEN.load(Ordering::Relaxed) > 0
}

pub fn repeated() -> bool {
    SIGNALS_SEEN.load(Ordering::Relaxed) > 1
}

/// Long loops call this to stop early.
pub fn check() -> Result<(), Cancelled> {
    if requested() { Err(Cancelled) } else { Ok(()) }
}
