//! Which pages of a disk are worth sending. A new page blob reads as zeros.

use crate::host::sparse;
use anyhow::Result;
use sha2::{Digest, Sha256};
use std::ops::Range;
use std::path::Path;

const PAGE: usize = 512;
/// The service takes 4 MiB, but each connection holds several copies of a request in memory.
const LARGEST_WRITE: u64 = 1 << 20;
/// Short runs of zeros are sent along, to save requests, while they stay under this share.
const ZEROS_PERCENT: u64 = 8;
const LONGEST_GAP_SENT: u64 = 256 << 10;

#[derive(Default)]
pub struct Pages {
    /// In order, and apart from each other.
    pub ranges: Vec<Range<u64>>,
    /// Of the pages that are not all zeros.
    pub data_bytes: u64,
    zeros_sent: u64,
    digest: Sha256,
}

impl Pages {
    pub fn scan(path: &Path) -> Result<Self> {
        let mut pages = Self::default();
        sparse::read_data(path, |offset, bytes| {
            pages.take(offset, bytes);
            Ok(())
        })?;
        Ok(pages)
    }

    /// Names the content, whichever of its zeros are holes. Hashing those would take minutes.
    pub fn content(&self) -> String {
        hex::encode(self.digest.clone().finalize())
    }

    fn take(&mut self, offset: u64, bytes: &[u8]) {
        let mut run_start = 0;
        for (at, page) in (0..).step_by(PAGE).zip(bytes.chunks(PAGE)) {
            if page == [0; PAGE] {
                self.take_run(offset + run_start as u64, &bytes[run_start..at]);
                run_start = at + PAGE;
            }
        }
        self.take_run(offset + run_start as u64, &bytes[run_start..]);
    }

    fn take_run(&mut self, start: u64, run: &[u8]) {
        if run.is_empty() {
            return;
        }
        let end = start + run.len() as u64;
        let gap = start - self.ranges.last().map_or(0, |last| last.end);
        if gap > 0 {
            self.digest.update(start.to_be_bytes());
        }
        self.digest.update(run);
        let allowance = self.data_bytes * ZEROS_PERCENT / 100 - self.zeros_sent;
        match self.ranges.last_mut() {
            Some(last) if gap <= allowance.min(LONGEST_GAP_SENT) => {
                last.end = end;
                self.zeros_sent += gap;
            }
            _ => self.ranges.push(start..end),
        }
        self.data_bytes += run.len() as u64;
    }
}

/// What of `wanted` is not in `present`. Both are in order.
pub fn without(wanted: &[Range<u64>], present: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut missing = Vec::new();
    for range in wanted {
        let mut start = range.start;
        let first = present.partition_point(|there| there.end <= start);
        for there in present[first..]
            .iter()
            .take_while(|there| there.start < range.end)
        {
            missing.push(start..there.start);
            start = there.end;
        }
        missing.push(start..range.end);
    }
    missing.retain(|range| !range.is_empty());
    missing
}

/// Cuts ranges to the size of a request.
pub fn requests(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let cut = |range: &Range<u64>| {
        let end = range.end;
        let starts = range.clone().step_by(LARGEST_WRITE as usize);
        starts.map(move |start| start..end.min(start + LARGEST_WRITE))
    };
    ranges.iter().flat_map(cut).collect()
}

pub fn total(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn scan(filled: &[bool], pages_per_read: usize) -> Pages {
        let disk: Vec<[u8; PAGE]> = filled.iter().map(|&is| [u8::from(is); PAGE]).collect();
        let (mut pages, size) = (Pages::default(), pages_per_read * PAGE);
        for (offset, bytes) in (0..).step_by(size).zip(disk.as_flattened().chunks(size)) {
            pages.take(offset, bytes);
        }
        pages
    }

    fn covers(ranges: &[Range<u64>], page: usize) -> bool {
        ranges
            .iter()
            .any(|range| range.contains(&((page * PAGE) as u64)))
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), ..Config::default() })]

        #[test]
        fn all_data_and_few_zeros_are_sent(filled in vec(any::<bool>(), 0..200), read in 1..9_usize) {
            let pages = scan(&filled, read);
            prop_assert!((0..filled.len()).all(|page| !filled[page] || covers(&pages.ranges, page)));
            prop_assert!(total(&pages.ranges) * 100 <= pages.data_bytes * 110);
            prop_assert_eq!(pages.content(), scan(&filled, 1000).content());
        }

        #[test]
        fn what_is_present_is_not_missing(a in vec(any::<bool>(), 60), b in vec(any::<bool>(), 60)) {
            let (wanted, present) = (scan(&a, 7).ranges, scan(&b, 7).ranges);
            let missing = without(&wanted, &present);
            for page in 0..60 {
                let expected = covers(&wanted, page) && !covers(&present, page);
                prop_assert_eq!(covers(&missing, page), expected);
            }
        }
    }
}
