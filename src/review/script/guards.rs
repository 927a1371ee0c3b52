//! The tests that decide whether a command runs.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::LazyLock;

/// Words by which a test shows that it asks what kind of image this is.
const ABOUT_THE_TARGET: &str = "os distro distribution release uname linux ubuntu debian mariner \
    azurelinux azl acl flatcar osguard apt dpkg deb dnf tdnf yum rpm arch arm amd aarch x86 fips \
    cvm features sku builder generation";
const OS_RELEASE_KEYS: [&str; 4] = ["ID", "ID_LIKE", "VERSION_ID", "VARIANT_ID"];

#[derive(Clone, Debug, Default)]
pub struct Guards {
    tests: Vec<Rc<str>>,
    /// It may well run on some targets only.
    pub depend_on_target: bool,
}

impl Guards {
    /// For code whose surroundings the parser did not understand.
    pub fn unknown() -> Self {
        Self {
            tests: Vec::new(),
            depend_on_target: true,
        }
    }

    pub fn add(&mut self, test: &str) {
        self.depend_on_target = self.depend_on_target || is_about_target(test);
        self.tests.push(test.into());
    }

    pub fn mention(&self, text: &str) -> bool {
        self.tests.iter().any(|test| test.contains(text))
    }
}

fn is_about_target(test: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| ABOUT_THE_TARGET.split(' ').collect());
    let names = test.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    names.filter(|name| name.len() > 1).any(|name| {
        OS_RELEASE_KEYS.contains(&name)
            || name == "VHD_TARGET"
            || words(name).iter().any(|word| {
                let word = word.trim_end_matches("64");
                KNOWN.contains(word)
            })
    })
}

/// `isAzureLinux` and `IS_AZURE_LINUX` both give `is`, `azure` and `linux`.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in name.chars() {
        if c.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() { c } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
