//! A base that mmdebstrap makes from Debian's packages.

use crate::fetch::Fetcher;
use crate::host::deadline::Deadline;
use crate::host::files::Staging;
use crate::host::process::{self, Program};
use crate::host::{self, server, space};
use crate::image::record::BaseUsed;
use crate::packer::journal::Journal;
use crate::plan::Plan;
use anyhow::{Result, ensure};
use chrono::Utc;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub const SCRIPTS: [(&str, &str); 2] = [
    ("bootstrap.sh", include_str!("bootstrap.sh")),
    ("grub", include_str!("bootstrap_grub.sh")),
];
/// A Debian with no more than a kernel and systemd.
const SMALLEST_TREE: u64 = 600 << 20;

pub fn make(plan: &Plan, fetcher: &Fetcher, journal: &Journal, disk: &Path) -> Result<BaseUsed> {
    let recipe = &plan.settings.local.bootstrap;
    let suite = recipe.suite.clone().unwrap_or_default();
    space::require(disk, 2 * SMALLEST_TREE, host::CACHE_VARIABLE)?;
    space::require(&std::env::temp_dir(), SMALLEST_TREE, "TMPDIR")?;
    let work = Staging::beside(disk)?;
    // Without root mmdebstrap works as another user, who may have no way into the cache.
    let tree = Staging::inside(&std::env::temp_dir())?;
    fs_err::set_permissions(tree.path(), PermissionsExt::from_mode(0o711))?;
    let setup = plan
        .bootstrap_script
        .as_ref()
        .and_then(|script| script.text());
    for (name, script) in SCRIPTS {
        fs_err::write(work.path().join(name), script)?;
    }
    fs_err::write(work.path().join("setup"), setup.unwrap_or_default())?;
    fs_err::write(work.path().join("sources.list"), recipe.sources.join("\n"))?;
    if plan.pins.as_ref().is_some_and(|pins| pins.base.is_some()) {
        write_pins(plan, &work)?;
    }
    let (listener, port) = server::listen()?;
    let proxy = format!("http://127.0.0.1:{port}");
    let (size, packages) = (plan.settings.disk_gb.to_string(), recipe.packages.join(","));
    let generation = plan.target.generation.to_string();
    // As root it mounts in the namespace that it is given. Otherwise it makes its own.
    let launcher = match rustix::process::geteuid().is_root() {
        true => ["unshare", "--mount"],
        false => ["env", "--"],
    };
    let args = [
        launcher[1].as_ref(),
        "bash".as_ref(),
        "bootstrap.sh".as_ref(),
        disk.as_os_str(),
        size.as_ref(),
        suite.as_ref(),
        packages.as_ref(),
        plan.target.arch.as_str().as_ref(),
        generation.as_ref(),
    ];
    let script = Program::new("bootstrap the base", launcher[0], args)
        .within(work.path())
        .env("PATH", process::search_path())
        .env("TMPDIR", tree.path())
        .env("http_proxy", &proxy)
        .env("https_proxy", &proxy)
        .env("no_proxy", "")
        .env(
            "SNAPSHOT",
            plan.network.apt_snapshot.as_deref().unwrap_or_default(),
        )
        .grace(std::time::Duration::from_secs(60));
    super::gateway::serve(listener, fetcher, journal, || {
        let mut said = Vec::new();
        let on_line = |line: &str| {
            journal.detail(line);
            said.extend([line.as_bytes(), b"\n"].concat());
        };
        let deadline = Deadline::new("mmdebstrap");
        let status = script.stream(on_line, || deadline.check())?;
        ensure!(
            status.success(),
            "cannot bootstrap `{suite}` ({status}):\n{}",
            process::last_lines(&said, 20)
        );
        Ok(())
    })?;
    Ok(BaseUsed::Bootstrap {
        suite,
        made_at: Utc::now(),
    })
}

/// The same files that the guest gets.
fn write_pins(plan: &Plan, work: &Staging) -> Result<()> {
    for file in &plan.files {
        let name = Path::new(&file.to).strip_prefix(crate::plan::pins::FOLDER);
        if let (Ok(name), Some(content)) = (name, &file.content) {
            let text = content.text().unwrap_or_default();
            fs_err::write(work.folder("pins")?.join(name), text)?;
        }
    }
    Ok(())
}
