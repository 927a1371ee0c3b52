//! Versions, in the order of their ecosystem.

use serde::Serialize;
use std::cmp::Ordering;

const PRE_RELEASES: [&str; 6] = ["alpha", "beta", "rc", "pre", "dev", "nightly"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ecosystem {
    Debian,
    Rpm,
    /// Image tags and downloads: semver, Windows' four parts, and a number after `-` as revision.
    Tag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Major,
    Minor,
    Patch,
    Revision,
    Downgrade,
    Added,
    Removed,
    Moved,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub text: String,
    ecosystem: Ecosystem,
    /// What stands before the numbers, as in `win-3.1.28`; without epoch and `v`.
    prefix: String,
    numbers: Vec<u64>,
    suffix: String,
}

impl Version {
    pub fn new(text: &str, ecosystem: Ecosystem) -> Self {
        let bare = text.split_once(':').map_or(text, |(_, rest)| rest);
        let (prefix, rest) = bare.split_at(
            bare.find(|c: char| c.is_ascii_digit())
                .unwrap_or(bare.len()),
        );
        let end = rest
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(rest.len());
        let dotted = rest[..end].trim_end_matches('.');
        Self {
            text: text.to_owned(),
            ecosystem,
            prefix: prefix.strip_suffix('v').unwrap_or(prefix).to_owned(),
            numbers: dotted
                .split('.')
                .map_while(|number| number.parse().ok())
                .collect(),
            suffix: rest[dotted.len()..].to_owned(),
        }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let as_debian = |version: &Self| version.text.parse::<debversion::Version>().ok();
        let native = match self.ecosystem {
            Ecosystem::Debian => as_debian(self)
                .zip(as_debian(other))
                .map(|(a, b)| a.cmp(&b)),
            Ecosystem::Rpm => Some(rpm_version::rpm_evr_compare(&self.text, &other.text)),
            Ecosystem::Tag => None,
        };
        native.unwrap_or_else(|| {
            self.compare_upstream(other)
                .then_with(|| natural(&self.suffix, &other.suffix))
        })
    }

    /// Leaves packaging out, so that it also holds between ecosystems.
    pub fn compare_upstream(&self, other: &Self) -> Ordering {
        let numbers = self
            .first_difference(other)
            .map(|at| self.number(at).cmp(&other.number(at)));
        numbers.unwrap_or_else(|| match (self.pre_release(), other.pre_release()) {
            (Some(one), Some(other)) => natural(one, other),
            (one, other) => other.is_some().cmp(&one.is_some()),
        })
    }

    pub fn change_to(&self, new: &Self) -> Kind {
        match self.first_difference(new) {
            _ if self.compare(new).is_gt() => Kind::Downgrade,
            Some(0) => Kind::Major,
            Some(1) => Kind::Minor,
            Some(2) => Kind::Patch,
            None if self.pre_release() != new.pre_release() => Kind::Patch,
            _ => Kind::Revision,
        }
    }

    /// `rc.1` of `1.34.0~rc.1-ubuntu24.04u1`.
    pub fn pre_release(&self) -> Option<&str> {
        let label = self.suffix.trim_start_matches(['-', '~', '.']);
        let label = label.split(['-', '+']).next().unwrap_or_default();
        let word = label
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default();
        (self.suffix.starts_with('~') || PRE_RELEASES.contains(&word) || word == "preview")
            .then_some(label)
    }

    /// Versions of one line replace each other. Windows' are those of one build.
    pub fn line(&self) -> &[u64] {
        let is_windows = self.numbers.len() == 4 && self.numbers.starts_with(&[10, 0]);
        &self.numbers[..self.numbers.len().min(if is_windows { 3 } else { 2 })]
    }

    pub fn has_numbers_of(&self, other: &Self) -> bool {
        self.numbers == other.numbers
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The words that tell variants of one release apart, as `cfg` in `6.1.0-4acb2b4c-cfg`.
    pub fn variant(&self) -> String {
        let is_word = |part: &&str| {
            let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
            letters.len() > 2
                && letters.chars().all(|c| c.is_ascii_alphabetic())
                && !PRE_RELEASES.contains(&letters)
        };
        self.suffix.split('-').filter(is_word).collect()
    }

    /// `wanted` is the whole version, or its numbers as far as they matter.
    pub fn is(&self, wanted: &str) -> bool {
        let wanted = Self::new(wanted, self.ecosystem);
        let numbers_agree = match wanted.suffix.is_empty() {
            true => self.numbers.starts_with(&wanted.numbers),
            false => self.numbers == wanted.numbers && self.suffix == wanted.suffix,
        };
        self.prefix == wanted.prefix && numbers_agree
    }

    fn number(&self, at: usize) -> u64 {
        self.numbers.get(at).copied().unwrap_or_default()
    }

    fn first_difference(&self, other: &Self) -> Option<usize> {
        (0..self.numbers.len().max(other.numbers.len()))
            .find(|&at| self.number(at) != other.number(at))
    }
}

/// Runs of digits compare as numbers. The `0.` keeps a leading `-` from being read as a release.
fn natural(one: &str, other: &str) -> Ordering {
    let spelt = |text: &str| format!("0.{}", text.replace(['-', ':'], "."));
    rpm_version::rpm_evr_compare(&spelt(one), &spelt(other))
}

impl Kind {
    pub fn is_upgrade(self) -> bool {
        self <= Self::Revision
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Major => "major",
            Self::Minor => "minor",
            Self::Patch => "patch",
            Self::Revision => "revision",
            Self::Downgrade => "downgrade",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Moved => "moved",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ecosystem::{Debian, Rpm, Tag};
    use super::{Kind, Version};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_change_is_ordered_by_its_ecosystem_and_classed_by_its_upstream_part() {
        for (ecosystem, old, new, kind) in [
            (
                Debian,
                "1.7.9-ubuntu22.04u1",
                "2.0.0-ubuntu22.04u1",
                Kind::Major,
            ),
            (
                Debian,
                "2.3.2-ubuntu24.04u9",
                "2.3.2-ubuntu24.04u10",
                Kind::Revision,
            ),
            (
                Debian,
                "1.34.0~rc.1-ubuntu22.04u1",
                "1.34.0-ubuntu22.04u1",
                Kind::Patch,
            ),
            (Debian, "4.5.3-1", "1:4.5.3-1", Kind::Revision),
            (Debian, "4.6.0-1", "1:4.5.3-1", Kind::Minor),
            (Rpm, "2.2.4-6.azl3", "2.2.4-10.azl3", Kind::Revision),
            (Rpm, "1.34.0~rc.2-1.azl3", "1.34.0-1.azl3", Kind::Patch),
            (Tag, "3.6", "3.10.2", Kind::Minor),
            (Tag, "v1.2.0-rc.9", "v1.2.0-rc.10", Kind::Patch),
            (Tag, "v1.2.0-rc.1", "v1.2.0", Kind::Patch),
            (Tag, "v1.34.10", "v1.34.10-2", Kind::Revision),
            (Tag, "10.0.20348.999", "10.0.20348.5499", Kind::Revision),
            (Tag, "master.241021.1", "master.241021.2", Kind::Minor),
        ] {
            let (old, new) = (Version::new(old, ecosystem), Version::new(new, ecosystem));
            assert_eq!(old.change_to(&new), kind, "{old:?}");
            assert_eq!(new.change_to(&old), Kind::Downgrade, "{new:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn tags_that_are_semver_keep_its_order(
            one in r"[0-2]\.[0-2]\.(9|10)(-(alpha|beta|rc)\.(2|10))?",
            other in r"[0-2]\.[0-2]\.(9|10)(-(alpha|beta|rc)\.(2|10))?",
        ) {
            let semver = |text: &str| semver::Version::parse(text).unwrap();
            let ours = Version::new(&one, Tag).compare(&Version::new(&other, Tag));
            prop_assert_eq!(ours, semver(&one).cmp(&semver(&other)));
        }
    }
}
