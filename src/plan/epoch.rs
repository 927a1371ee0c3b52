//! `SOURCE_DATE_EPOCH`: the time that a build writes in place of its own.

use super::Options;
use super::step::{Action, Step};
use crate::report::Problem;
use crate::workspace::target::Target;

pub const VARIABLE: &str = "SOURCE_DATE_EPOCH";

/// The host's, or else that of the build to repeat. gzip and cpio hold a time in 32 bits.
pub(super) fn resolve(options: &Options, target: &Target) -> Result<Option<u32>, Problem> {
    let Some(text) = options.host_env.get(VARIABLE) else {
        let mut records = options.like.iter().map(|earlier| &earlier.record);
        let earlier = records.find(|record| record.target == target.name);
        return Ok(earlier.and_then(|record| record.source_date_epoch));
    };
    text.trim().parse().map(Some).map_err(|_| {
        let message = format!(
            "`{VARIABLE}` is {text:?}, which is not a number of seconds since 1970, from 0 to {}",
            u32::MAX
        );
        Problem::new(message)
            .help("unset it, or give it a commit's time: `git log -1 --format=%ct`")
    })
}

/// For the scripts that have none yet. An empty value in `env` counts as none.
pub(super) fn fill_in(steps: &mut [Step], epoch: Option<u32>) {
    let is_script = |step: &&mut Step| matches!(step.action, Action::Script { .. });
    for step in steps.iter_mut().filter(is_script) {
        let own = step.env.remove(VARIABLE).filter(|value| !value.is_empty());
        let value = own.or(epoch.map(|seconds| seconds.to_string()));
        step.env.extend(value.map(|it| (VARIABLE.to_owned(), it)));
    }
}
