//! The placeholders in URLs. AgentBaker has a shell evaluate them; here each is known by name.

use super::{Component, Kind, Reference, shown};
use crate::report::Problem;
use std::collections::BTreeSet;

/// Fills in each component's placeholders, checks its source, and drops repeats.
pub fn complete(components: &mut Vec<Component>, arch: &str) -> Result<(), Problem> {
    for component in components.iter_mut() {
        complete_one(component, arch).map_err(|problem| Problem {
            message: format!("in {}: {}", component.label(), problem.message),
            ..problem.at(&component.origin)
        })?;
    }
    let mut seen = BTreeSet::new();
    components.retain(|c| seen.insert((c.name.clone(), c.version.clone(), c.url.clone())));
    Ok(())
}

fn complete_one(component: &mut Component, arch: &str) -> Result<(), Problem> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_+~:^".contains(c);
    if component.version.starts_with(['-', '.']) || !component.version.chars().all(is_plain) {
        return Err(Problem::new("a version is letters, digits and `.-_+~:^`"));
    }
    if component.kind == Kind::Package && component.name.trim().is_empty() {
        return Err(Problem::new("a name cannot be empty"));
    }
    if component
        .name
        .contains(|c: char| c.is_control() || (c == '/' && component.kind == Kind::Package))
    {
        return Err(Problem::new(
            "a name cannot hold `/` or a control character",
        ));
    }
    for text in [&mut component.url, &mut component.directory]
        .into_iter()
        .flatten()
    {
        *text = expand(text, &component.version, arch)?;
    }
    let Some(url) = &component.url else {
        return Ok(());
    };
    if component.kind == Kind::Image || component.is_in_registry() {
        let reference = Reference::parse(url)?;
        component.sha256 = reference.sha256.clone().or(component.sha256.take());
        component.url = Some(reference.to_string());
    } else if !url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err(Problem::new(format!(
            "`{}` is not an HTTP or HTTPS URL",
            shown(url)
        )));
    }
    Ok(())
}

fn expand(pattern: &str, version: &str, arch: &str) -> Result<String, Problem> {
    let (systemd_arch, machine) = match arch {
        "arm64" => ("arm64", "aarch64"),
        _ => ("x86-64", "x86_64"),
    };
    let before_dash = version.split('-').next().unwrap_or_default();
    let known = [
        ("${version}", version),
        ("${CPU_ARCH}", arch),
        ("${SYSTEMD_ARCH}", systemd_arch),
        ("$(uname -m)", machine),
        ("$($version.Split('-')[0])", before_dash),
    ];
    let (mut done, mut rest) = (String::new(), pattern);
    while let Some(at) = rest.find(['$', '`']) {
        let (literal, from) = rest.split_at(at);
        let Some((name, value)) = known.iter().find(|(name, _)| from.starts_with(name)) else {
            let names = known.map(|(name, _)| name);
            return Err(Problem::unknown("placeholder", placeholder_at(from), names)
                .help(format!("known: {}", names.join(", "))));
        };
        done.extend([literal, value]);
        rest = &from[name.len()..];
    }
    Ok(done + rest)
}

fn placeholder_at(text: &str) -> &str {
    let end = match text.as_bytes() {
        [b'$', b'{', ..] => text.find('}').map(|at| at + 1),
        [b'$', b'(', ..] => text.rfind(')').map(|at| at + 1),
        _ => text.find(['/', '?', '&', '.', '-']),
    };
    &text[..end.unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn nothing_that_a_shell_would_evaluate_survives(
            pattern in r"(\$\{version\}|\$\(uname -m\)|[a-zé/$`{}()]){0,8}"
        ) {
            if let Ok(url) = super::expand(&pattern, "1.2", "amd64") {
                prop_assert!(!url.contains(['$', '`']));
            }
        }
    }
}
