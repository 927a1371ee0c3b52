//! Work that runs at the same time.

use super::cancel::{Cancelled, Group};
use anyhow::{Result, anyhow};
use std::sync::{Mutex, PoisonError};

/// Up to `parallel` at a time; a failure stops no other. Results are in the order of the items.
pub fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    parallel: usize,
    run: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let queue = Mutex::new(items.iter().enumerate());
    let results = Mutex::new(Vec::new());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let group = Group::current();
    let work = || {
        while let Some((index, item)) = next() {
            let result = run(item);
            results
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..parallel.min(items.len()) {
            scope.spawn(|| group.run(work));
        }
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs both at once. The first to fail cancels the other, and its error is the one given.
pub fn overlap<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    let group = Group::current().nested();
    std::thread::scope(|scope| {
        let first = scope.spawn(|| run_in(&group, first));
        let second = run_in(&group, second);
        let first = first.join().map_err(|_| anyhow!("a task failed"))?;
        Ok(first?.zip(second?).ok_or(Cancelled)?)
    })
}

/// None if it failed after another of the group had.
fn run_in<T>(group: &Group, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match group.run(work) {
        Ok(value) => Ok(Some(value)),
        Err(error) if group.cancel() => Err(error),
        Err(_) => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::cancel;
    use crate::host::process::Program;

    fn endless() -> Result<()> {
        Program::new("wait", "sleep", ["infinity"]).run()
    }

    fn failing() -> Result<()> {
        Err(anyhow!("the cause"))
    }

    #[test]
    fn a_failure_stops_the_other_task_and_what_it_started() {
        let workers = || side_by_side(&[(); 2], 2, |()| endless()).remove(0);
        let nested = || overlap(endless, workers);
        for result in [
            overlap(failing, nested).map(drop),
            overlap(nested, failing).map(drop),
        ] {
            assert_eq!(result.unwrap_err().to_string(), "the cause");
        }
        assert!(!cancel::requested());
    }
}
