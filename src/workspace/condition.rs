//! `when`: which targets an entry is for.

use super::values::{OneOrMany, Text};
use schemars::JsonSchema;
use serde::Deserialize;

/// One condition, or a list of which any may hold.
pub type When = OneOrMany<Condition>;

/// Every key that is given must hold. A list means any of its values, except for `features`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// A name from `[os]`.
    pub os: Option<OneOrMany<Text>>,
    /// The version as a target's name spells it, such as `"24.04"`.
    pub os_version: Option<OneOrMany<Text>>,
    /// `linux` or `windows`.
    pub family: Option<OneOrMany<Text>>,
    /// `amd64` or `arm64`.
    pub arch: Option<OneOrMany<Text>>,
    /// 1 or 2.
    pub generation: Option<OneOrMany<Text>>,
    /// The target has all of these.
    pub features: Option<OneOrMany<Text>>,
    /// A target's whole name.
    pub target: Option<OneOrMany<Text>>,
    /// `azure`, `qemu` or `nspawn`.
    pub builder: Option<OneOrMany<Text>>,
    /// Conditions that must not hold.
    pub not: Option<Box<When>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Os,
    OsVersion,
    Family,
    Arch,
    Generation,
    Features,
    Target,
    Builder,
}

impl Condition {
    /// The keys that were given, `not` aside.
    pub fn tests(&self) -> impl Iterator<Item = (Key, &[Text])> {
        [
            (Key::Os, &self.os),
            (Key::OsVersion, &self.os_version),
            (Key::Family, &self.family),
            (Key::Arch, &self.arch),
            (Key::Generation, &self.generation),
            (Key::Features, &self.features),
            (Key::Target, &self.target),
            (Key::Builder, &self.builder),
        ]
        .into_iter()
        .filter_map(|(key, values)| Some((key, values.as_ref()?.0.as_slice())))
    }
}

impl Key {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Os => "OS",
            Self::OsVersion => "OS version",
            Self::Family => "family",
            Self::Arch => "architecture",
            Self::Generation => "generation",
            Self::Features => "feature",
            Self::Target => "target",
            Self::Builder => "builder",
        }
    }
}
