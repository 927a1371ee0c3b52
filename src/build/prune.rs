//! Keeps the cache within a size.

use crate::builder::store::Store;
use crate::host;
use crate::report::Problem;
use anyhow::Result;

const LIMIT_VARIABLE: &str = "VHD_CACHE_LIMIT";
const DEFAULT_LIMIT: u64 = 20 << 30;

pub fn default_limit() -> Result<u64, Problem> {
    let limit = host::variable(LIMIT_VARIABLE)
        .map(|text| parse_size(&text))
        .transpose();
    let limit = limit.map_err(|why| Problem::new(format!("`{LIMIT_VARIABLE}`: {why}")))?;
    Ok(limit.unwrap_or(DEFAULT_LIMIT))
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new()
        .with_binary()
        .parse_size(text.trim());
    size.map_err(|_| format!("`{text}` is not a size, such as `20G` or `500M`"))
}

/// Removes expired layers, and the least recently used beyond `limit`. Returns the bytes kept.
pub fn layers(store: &Store, limit: u64) -> Result<u64> {
    let mut kept = 0;
    for listed in store.list() {
        let must_go = listed.layer.is_expired() || kept + listed.bytes > limit;
        if !(must_go && store.remove(&listed.layer.key)?) {
            kept += listed.bytes;
        }
    }
    Ok(kept)
}
