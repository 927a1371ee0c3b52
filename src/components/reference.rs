//! The name of an image or an artifact in a registry.

use crate::report::Problem;
use std::fmt;

const DOCKER_HUB: &str = "docker.io";

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub sha256: Option<String>,
}

impl Reference {
    /// Completes a short name as containerd does.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let (named, sha256) = match text.split_once("@sha256:") {
            Some((named, sha256)) => (named, Some(sha256)),
            None => (text, None),
        };
        let (name, tag) = split_tag(named);
        let (registry, repository) = match name.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
            _ => (DOCKER_HUB, name),
        };
        let is_valid = made_of(registry, ".-:")
            && made_of(repository, "._-/")
            && !repository.contains(|c: char| c.is_ascii_uppercase())
            && !repository.contains("..")
            && tag.is_none_or(|tag| made_of(tag, "._-"))
            && sha256.is_none_or(crate::workspace::component::is_sha256);
        if !is_valid || (tag, sha256) == (None, None) {
            let text = super::shown(text);
            return Err(Problem::new(format!("`{text}` is not an image's name"))
                .help("write `REGISTRY/REPOSITORY:TAG`, or `@sha256:` and a digest"));
        }
        let is_official = registry == DOCKER_HUB && !repository.contains('/');
        Ok(Self {
            registry: registry.to_owned(),
            repository: format!("{}{repository}", if is_official { "library/" } else { "" }),
            tag: tag.map(str::to_owned),
            sha256: sha256.map(str::to_owned),
        })
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    pub fn short_name(&self) -> &str {
        short_name(&self.repository)
    }

    /// Where the repository's API is. As in Docker, a registry on loopback speaks plain HTTP.
    pub fn endpoint(&self) -> String {
        let host = self.registry.split(':').next().unwrap_or_default();
        let is_loopback = host
            .parse()
            .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        let origin = match self.registry.as_str() {
            DOCKER_HUB => "https://registry-1.docker.io".to_owned(),
            registry if is_loopback || host == "localhost" => format!("http://{registry}"),
            registry => format!("https://{registry}"),
        };
        format!("{origin}/v2/{}", self.repository)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.sha256
            .iter()
            .try_for_each(|hex| write!(f, "@sha256:{hex}"))
    }
}

fn made_of(text: &str, marks: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

pub(super) fn split_tag(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (text, None),
    }
}

pub(super) fn short_name(reference: &str) -> &str {
    let last = reference.rsplit('/').next().unwrap_or_default();
    last.split([':', '@']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::Reference;

    #[test]
    fn names_are_completed_as_containerd_does() {
        for (text, whole, endpoint) in [
            (
                "busybox:1",
                "docker.io/library/busybox:1",
                "https://registry-1.docker.io/v2/library/busybox",
            ),
            (
                "r.test:444/a/b:v1",
                "r.test:444/a/b:v1",
                "https://r.test:444/v2/a/b",
            ),
            (
                "127.0.0.1:5000/a:1",
                "127.0.0.1:5000/a:1",
                "http://127.0.0.1:5000/v2/a",
            ),
        ] {
            let reference = Reference::parse(text).unwrap();
            assert_eq!(
                (&*reference.to_string(), &*reference.endpoint()),
                (whole, endpoint)
            );
        }
        for text in [
            "r.test/a",
            "r.test/A:1",
            "r.test/a:1 2",
            "r.test/../a:1",
            "a@sha256:12",
        ] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }
}
