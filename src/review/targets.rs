//! Short names for many targets.

/// Writes `ubuntu-24.04-*` where `chosen` has every target of `all` that starts so.
pub fn summary(chosen: &[String], all: &[String]) -> String {
    let mut names: Vec<String> = Vec::new();
    for target in all.iter().filter(|target| chosen.contains(target)) {
        let os = target.find('-');
        let release = target.rfind("-gen");
        let covered = [os, release]
            .into_iter()
            .flatten()
            .map(|end| &target[..=end])
            .find(|start| {
                let alike: Vec<_> = all
                    .iter()
                    .filter(|other| other.starts_with(start))
                    .collect();
                alike.len() > 1 && alike.iter().all(|other| chosen.contains(other))
            });
        let name = covered.map_or_else(|| target.clone(), |start| format!("{start}*"));
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match names.len() {
        0 => "none".to_owned(),
        2.. if all.iter().all(|target| chosen.contains(target)) => "all targets".to_owned(),
        _ => names.join(", "),
    }
}
