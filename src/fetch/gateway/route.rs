//! Addresses by which a guest has the gateway fetch a URL that it would not see otherwise, such as
//! one with HTTPS or on loopback: `http://HOST:3128/vhd-ROUTE/SCHEME/HOST[:PORT]/PATH`.
//! The first `HOST` is only for apt, whose preferences may name it.

use crate::plan::network::GUEST_GATEWAY_PORT;

#[derive(Debug, PartialEq)]
pub struct Route {
    pub url: String,
    /// Past any snapshot and kept folder.
    pub is_today: bool,
}

impl Route {
    pub fn of(target: &str) -> Self {
        Self::spelt_out(target).unwrap_or_else(|| Self {
            url: target.to_owned(),
            is_today: false,
        })
    }

    fn spelt_out(target: &str) -> Option<Self> {
        let (host, path) = target.trim_start_matches("http://").split_once('/')?;
        let is_ours = host.is_empty() || host.ends_with(&format!(":{GUEST_GATEWAY_PORT}"));
        let (route, rest) = path.split_once('/').filter(|_| is_ours)?;
        let (scheme, address) = rest.split_once('/')?;
        let is_known = ["vhd-via", "vhd-today"].contains(&route);
        (is_known && ["http", "https"].contains(&scheme)).then(|| Self {
            // Package managers escape the colon of a path.
            url: format!("{scheme}://{}", unescape_port(address)),
            is_today: route == "vhd-today",
        })
    }
}

fn unescape_port(address: &str) -> String {
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    format!("{}/{path}", host.to_lowercase().replace("%3a", ":"))
}
