//! What an image caches: `components.json`, and the lock.

/// A URL without the login or token that it may hold.
pub fn shown(url: &str) -> String {
    let (address, query) = url.split_once('?').map_or((url, ""), |(a, _)| (a, "?***"));
    let Some((scheme, rest)) = address.split_once("://") else {
        return format!("{address}{query}");
    };
    let authority = rest.split('/').next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at) => format!("{scheme}://***{}{query}", &rest[at..]),
        None => format!("{address}{query}"),
    }
}
