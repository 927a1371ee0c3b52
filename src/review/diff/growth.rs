//! Where one finished image is larger or smaller than another.

use crate::components::Reference;
use crate::image::size::{Bytes, Size};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A folder below the top is named if it has one part in this many of all the change.
const PARTS: u64 = 20;

#[derive(Debug, Serialize)]
pub struct Growth {
    /// `folder`, `package`, `component` or `image`.
    pub by: &'static str,
    pub name: String,
    pub change_bytes: i64,
    /// Of a folder: without those inside it that are named too.
    pub is_rest: bool,
}

type Changes = BTreeMap<String, i64>;

/// Each kind is sorted, with the largest growth first.
pub fn between(old: &Size, new: &Size) -> Vec<Growth> {
    let named = |by, changes: Changes| {
        Vec::from_iter(changes.into_iter().map(|(name, change_bytes)| Growth {
            by,
            name,
            change_bytes,
            is_rest: false,
        }))
    };
    let images = changes(&by_repository(&old.images), &by_repository(&new.images));
    let mut kinds = [
        places(old, new),
        named("package", changes(&old.packages, &new.packages)),
        named("component", changes(&old.components, &new.components)),
        named("image", images),
    ];
    for kind in &mut kinds {
        kind.retain(|growth| growth.change_bytes != 0);
        kind.sort_by_key(|growth| Reverse(growth.change_bytes));
    }
    kinds.into_iter().flatten().collect()
}

/// Sums of what an edited record holds must not overflow.
fn signed(bytes: u64) -> i64 {
    bytes.min(1 << 48) as i64
}

fn changes(old: &Bytes, new: &Bytes) -> Changes {
    let of = |side: &Bytes, name| signed(side.get(name).copied().unwrap_or(0));
    let names = old.keys().chain(new.keys());
    (names.map(|name| (name.clone(), of(new, name) - of(old, name)))).collect()
}

/// So that a new version is one small change, and not two large ones.
fn by_repository(images: &Bytes) -> Bytes {
    let mut sums = Bytes::new();
    for (name, bytes) in images {
        let name = Reference::parse(name).map_or_else(|_| name.clone(), |it| it.name());
        let sum = sums.entry(name).or_default();
        *sum = sum.saturating_add(*bytes);
    }
    sums
}

fn parent(folder: &str) -> &str {
    match folder.rsplit_once('/') {
        Some((above, _)) if !above.is_empty() => above,
        _ => "/",
    }
}

/// The deepest folders that hold a good part of the change. Their changes add up to the whole.
fn places(old: &Size, new: &Size) -> Vec<Growth> {
    let mut wholes = changes(&old.folders, &new.folders);
    if wholes.is_empty() {
        return Vec::new();
    }
    wholes.insert("/".to_owned(), signed(new.bytes) - signed(old.bytes));
    // One that a side does not list may have been nearly as large there.
    let doubt = |folder: &String| {
        let lacking = [old, new].into_iter();
        let lacking = lacking.filter(|side| !side.folders.contains_key(folder));
        (lacking.map(|side| side.unlisted_folder_bytes).max()).unwrap_or(0)
    };
    wholes.retain(|it, change| it == "/" || change.unsigned_abs() > doubt(it).saturating_mul(2));

    // What has changed in each folder, and in none of those inside it.
    let above = |mut folder| loop {
        folder = parent(folder);
        if wholes.contains_key(folder) {
            break folder;
        }
    };
    let below_root = || wholes.iter().filter(|(folder, _)| *folder != "/");
    let mut left = BTreeMap::from_iter(wholes.iter().map(|(it, change)| (it.as_str(), *change)));
    for (folder, change) in below_root() {
        *left.entry(above(folder.as_str())).or_default() -= change;
    }
    let least = left.values().map(|it| it.unsigned_abs()).sum::<u64>() / PARTS;

    let (mut places, mut split) = (Vec::new(), BTreeSet::new());
    // A folder sorts before those inside it.
    for folder in wholes.keys().map(String::as_str).rev() {
        let (change_bytes, is_rest) = (left[folder], split.contains(folder));
        let is_named = parent(folder) == "/" || change_bytes.unsigned_abs() > least;
        if is_named {
            places.push(Growth {
                by: "folder",
                name: folder.to_owned(),
                change_bytes,
                is_rest,
            });
        } else {
            *left.entry(above(folder)).or_default() += change_bytes;
        }
        if is_named || is_rest {
            split.insert(above(folder));
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    /// As a guest would report these bytes, each in a folder.
    fn size(files: &[(String, u64)]) -> Size {
        let mut folders = Bytes::new();
        for (folder, bytes) in files {
            let mut folder = folder.as_str();
            while folder != "/" {
                *folders.entry(folder.to_owned()).or_default() += bytes;
                folder = parent(folder);
            }
        }
        folders.retain(|_, bytes| *bytes >= 10);
        Size {
            bytes: files.iter().map(|(_, bytes)| bytes).sum(),
            folders,
            unlisted_folder_bytes: 10,
            ..Size::default()
        }
    }

    fn lines(old: &[(String, u64)], new: &[(String, u64)]) -> Vec<String> {
        let line = |it: Growth| format!("{} {} {}", it.name, it.change_bytes, it.is_rest);
        Vec::from_iter(between(&size(old), &size(new)).into_iter().map(line))
    }

    #[test]
    fn many_small_folders_count_as_the_one_that_holds_them() {
        let mut new = Vec::from_iter((0..100).map(|it| (format!("/srv/many/{it}"), 30)));
        new.extend([("/srv/one/deep".into(), 900), ("/srv/little".into(), 40)]);
        assert_eq!(
            lines(&[], &new),
            [
                "/srv/many 3000 false",
                "/srv/one/deep 900 false",
                "/srv 40 true"
            ]
        );
    }

    #[test]
    fn a_folder_that_only_became_large_enough_to_list_has_not_grown_by_its_size() {
        let with = |bytes| [("/usr/a".to_owned(), bytes), ("/usr/b".to_owned(), 500)];
        assert_eq!(lines(&with(9), &with(10)), ["/usr 1 false"]);
    }

    fn files() -> impl Strategy<Value = Vec<(String, u64)>> {
        proptest::collection::vec(("(/(a|b|a-b)){1,4}", 0..200_u64), 1..30)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(19), ..Config::default() })]

        #[test]
        fn the_folders_add_up_to_the_whole(old in files(), new in files()) {
            let (old, new) = (size(&old), size(&new));
            prop_assume!(!new.folders.is_empty());
            let sum: i64 = between(&old, &new).iter().map(|it| it.change_bytes).sum();
            prop_assert_eq!(sum, new.bytes as i64 - old.bytes as i64);
        }
    }
}
