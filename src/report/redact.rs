//! Masks secrets in everything that is printed or logged.

use base64::prelude::{BASE64_STANDARD, Engine};
use std::sync::{PoisonError, RwLock};

const MASK: &str = "***";
/// A shorter line of a longer secret, such as a lone brace, would mask ordinary text.
const SHORTEST_MASKED_LINE: usize = 4;

/// Longest first, so that a secret which holds another is masked whole.
static SPELLINGS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// From now on, masks `secret` in each spelling that a shell or Packer gives it.
pub fn register(secret: &str) {
    let mut known = SPELLINGS.write().unwrap_or_else(PoisonError::into_inner);
    known.extend(spellings(secret).filter(|spelling| !spelling.is_empty()));
    known.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    known.dedup();
}

pub fn mask(text: &str) -> String {
    let known = SPELLINGS.read().unwrap_or_else(PoisonError::into_inner);
    known
        .iter()
        .fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
}

fn spellings(secret: &str) -> impl Iterator<Item = String> {
    let lines = secret
        .lines()
        .map(str::trim)
        .filter(|line| line.len() >= SHORTEST_MASKED_LINE);
    std::iter::once(secret).chain(lines).flat_map(|text| {
        [
            text.to_owned(),
            BASE64_STANDARD.encode(text),
            BASE64_STANDARD.encode(format!("{text}\n")),
            text.replace(',', "%!(PACKER_COMMA)"),
            text.replace('\'', r"'\''"),
            text.escape_default().to_string(),
            url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        ]
    })
}
