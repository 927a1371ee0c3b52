//! The certificates of a node config.

use crate::host::files;
use crate::report::{self, Problem};
use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    report::pattern("-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")
});

pub fn read(path: &Path) -> Result<Vec<String>, Problem> {
    let name = path.display().to_string();
    let source = files::read_text(path, &name).map_err(|error| Problem::new(error.to_string()))?;
    split(&source.text, &name)
}

/// Each certificate of a PEM text, without what is around it. A problem quotes only `name`.
pub fn split(text: &str, name: &str) -> Result<Vec<String>, Problem> {
    if text.contains("PRIVATE KEY-----") {
        return Err(Problem::new(format!("`{name}` holds a private key"))
            .help("give the certificate alone"));
    }
    let is_base64 = |body: &str| {
        BASE64_STANDARD
            .decode(body.split_whitespace().collect::<String>())
            .is_ok()
    };
    let whole = BLOCK
        .captures_iter(text)
        .filter(|found| is_base64(&found[1]));
    let certificates: Vec<String> = whole.map(|found| format!("{}\n", &found[0])).collect();
    if certificates.len() < text.matches("BEGIN CERTIFICATE").count().max(1) {
        return Err(
            Problem::new(format!("`{name}` is not a file of whole PEM certificates"))
                .help("`openssl x509 -inform der` converts a binary one"),
        );
    }
    Ok(certificates)
}
