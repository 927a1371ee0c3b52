//! The commit that a build starts from, and the files that are not as it has them.

use super::generate;
use crate::builder::job::Revision;
use crate::components::CATALOG;
use crate::components::lock::LOCK;
use crate::host::files::STAGING_PREFIX;
use crate::host::process::{Program, last_lines};
use crate::host::{self, cancel};
use crate::image::provenance::public_url;
use crate::image::record::Uncommitted;
use crate::image::size::printable;
use crate::plan::Plan;
use crate::plan::matrix::Matrix;
use crate::report::{self, Problem};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What a command reads and writes. Paths are absolute.
#[derive(Default)]
struct Use {
    /// Files of the workspace. The commit must hold each, wherever a link leads.
    inputs: Vec<PathBuf>,
    /// Files that may as well come from outside the repository.
    given: Vec<PathBuf>,
    /// Files and folders that builds write.
    outputs: Vec<PathBuf>,
}

/// Comes after `plans` are made, and before any generator runs.
pub fn read(
    matrix: &Matrix<'_>,
    plans: &[Plan],
    node_config: Option<&Path>,
    out: &Path,
) -> Result<Revision> {
    let (workspace, root) = (matrix.workspace, &matrix.workspace.root);
    if !root.ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(Revision::default());
    }
    let (mut inputs, mut given) = (workspace.paths_read(), Vec::new());
    inputs.extend([CATALOG, LOCK].map(str::to_owned));
    given.extend(node_config.map(std::path::absolute).transpose()?);
    for plan in plans {
        inputs.extend(plan.settings.windows_settings.iter().map(|it| it.0.clone()));
        given.extend(generate::named_files(plan, root).into_values());
        let base = plan.settings.local.image.path.as_ref();
        given.extend(
            base.filter(|_| plan.builder.makes_disk)
                .map(|it| root.join(it)),
        );
    }
    let out = out.canonicalize().unwrap_or_else(|_| out.to_owned());
    let mut outputs = Vec::from_iter(matrix.rows.iter().map(|row| out.join(&row.target.name)));
    outputs.extend([out, root.join("out")]);
    outputs.extend(host::cache_dir().ok().and_then(|it| it.canonicalize().ok()));
    outputs.retain(|folder| !root.starts_with(folder));
    let generated = workspace.entries(|manifest| &manifest.file);
    let generated = generated.filter(|entry| entry.generate.is_some());
    outputs.extend(generated.filter_map(|entry| Some(root.join(&entry.from.as_ref()?.0))));
    let used = Use {
        inputs: inputs.iter().map(|path| root.join(path)).collect(),
        given,
        outputs,
    };
    ask_git(root, &used).or_else(|error| {
        cancel::check()?;
        let message = format!("the build's record will name no commit: {error:#}");
        report::warning(&Problem::new(message));
        Ok(Revision::default())
    })
}

fn git(folder: &Path, arguments: &str) -> Result<Vec<u8>> {
    let arguments = ["--no-optional-locks"]
        .into_iter()
        .chain(arguments.split(' '));
    let program = Program::new("read the repository", "git", arguments);
    let output = program.within(folder).output()?;
    ensure!(output.status.success(), last_lines(&output.stderr, 5));
    Ok(output.stdout)
}

/// Each entry of a list has a mark, of `width` bytes, and then a path.
fn entries(list: &[u8], width: usize) -> impl Iterator<Item = (&[u8], &Path)> {
    let entries = list.split(|byte| *byte == 0);
    let entries = entries.filter_map(move |entry| entry.split_at_checked(width));
    entries.map(|(mark, path)| (mark, Path::new(OsStr::from_bytes(path))))
}

/// The whole repository counts, since a generator may read any of it.
fn ask_git(root: &Path, used: &Use) -> Result<Revision> {
    let top = git(root, "rev-parse --show-toplevel")?;
    let top = fs_err::canonicalize(OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top)))?;
    let line = |arguments| Some(printable(git(&top, arguments).ok()?.trim_ascii()));
    let commit = line("rev-parse --verify HEAD");

    let status =
        "status --porcelain -z --no-renames --untracked-files=all --ignore-submodules=none";
    let status = git(&top, status)?;
    let is_output = |path: &Path| {
        let is_staging = |part: &OsStr| part.as_bytes().starts_with(STAGING_PREFIX.as_bytes());
        path.iter().any(is_staging) || used.outputs.iter().any(|it| top.join(path).starts_with(it))
    };
    let changed = entries(&status, 3).filter(|(mark, path)| *mark != b"?? " || !is_output(path));
    let mut paths = BTreeSet::from_iter(changed.map(|(_, path)| path.to_owned()));

    // Any other mark says that git was told not to look at the file.
    let index = git(&top, "ls-files -z -v --recurse-submodules")?;
    let watched = entries(&index, 2).filter(|(mark, _)| *mark == b"H ");
    let watched = BTreeSet::from_iter(watched.map(|(_, path)| path));
    let inputs = used.inputs.iter().map(|path| (path, true));
    for (path, is_own) in inputs.chain(used.given.iter().map(|path| (path, false))) {
        // Builtin has it, or nobody.
        let Ok(real) = path.canonicalize() else {
            continue;
        };
        paths.extend(match real.strip_prefix(&top) {
            Ok(inside) => (!watched.contains(inside)).then(|| inside.to_owned()),
            Err(_) => is_own.then(|| path.strip_prefix(&top).unwrap_or(path).to_owned()),
        });
    }
    let paths = paths.iter().map(|it| printable(it.as_os_str().as_bytes()));
    Ok(Revision {
        commit,
        repository: line("config --get remote.origin.url").and_then(|it| remote_url(&it)),
        uncommitted: Some(Uncommitted::of(paths.collect())),
    })
}

/// Git also takes `user@host:path`, for SSH.
fn remote_url(text: &str) -> Option<String> {
    match text.split_once(':')? {
        (_, rest) if rest.starts_with("//") => public_url(text),
        (host, path) if !host.contains('/') && !path.starts_with(':') => {
            public_url(&format!("ssh://{host}/{}", path.trim_start_matches('/')))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMITTED: &str = "
        export GIT_CONFIG_GLOBAL=/dev/null
        commit() { git add -A && git -c user.name=a -c user.email=a@b.invalid commit -qm a; }
        mkdir -p 'the repo/work/out' && cd 'the repo' && git init -q
        echo '*.ignored' >.gitignore && echo a >work/input && echo a >other && commit
    ";

    /// After `script`, of a workspace in `work/` that reads `work/input*`.
    fn revision(script: &str) -> Revision {
        let folder = tempfile::tempdir().unwrap();
        let shell = Program::new("prepare", "bash", ["-ec", &format!("{COMMITTED}{script}")]);
        shell.within(folder.path()).run().unwrap();
        let root = folder.path().canonicalize().unwrap().join("the repo/work");
        let used = Use {
            inputs: ["input", "input.ignored"].map(|it| root.join(it)).into(),
            given: vec![root.join("given.ignored"), "/bin/sh".into()],
            outputs: vec![root.join("out")],
        };
        ask_git(&root, &used).unwrap()
    }

    #[test]
    fn what_the_commit_lacks_is_found() {
        let submodule = "git init -q sub && (cd sub && echo a >a && commit) && ln -sf ../sub/a work/input \
            && git submodule -q add ./sub sub && commit";
        for (script, paths) in [
            (
                "touch a.ignored work/out/a; mkdir .vhd-staging-a; touch .vhd-staging-a/a",
                "",
            ),
            ("echo b >work/input", "work/input"),
            ("echo b >other; git add other", "other"),
            ("git mv other moved", "moved other"),
            (
                "git config status.showUntrackedFiles no; mkdir a; touch a/$'\\n\\xff'",
                r"a/\n\xff",
            ),
            ("touch work/out/a; commit; echo b >work/out/a", "work/out/a"),
            (
                "touch work/{input,given}.ignored",
                "work/given.ignored work/input.ignored",
            ),
            (
                "git update-index --assume-unchanged work/input; echo b >work/input",
                "work/input",
            ),
            (
                "touch ../outside; ln -sf ../../outside work/input; commit",
                "work/input",
            ),
            (submodule, ""),
            (&format!("{submodule}; echo b >sub/a"), "sub"),
        ] {
            let found = revision(script);
            assert_eq!(
                found.uncommitted.unwrap().paths.join(" "),
                paths,
                "{script}"
            );
            assert!(found.commit.is_some());
        }
    }

    #[test]
    fn a_long_list_is_cut_and_a_new_repository_has_no_commit() {
        let found = revision("rm -rf .git; git init -q; touch {1..200}");
        let files = found.uncommitted.unwrap();
        assert_eq!(
            (found.commit, files.count, files.paths.len()),
            (None, 203, 100)
        );
    }

    #[test]
    fn a_remote_loses_its_login() {
        for (remote, url) in [
            (
                "https://token@a.test/b.git?x=1",
                Some("https://a.test/b.git"),
            ),
            ("git@a.test:b/c.git", Some("ssh://a.test/b/c.git")),
            ("/home/me/a:b", None),
            ("file:///home/me/a", None),
            ("ext::fetch --token a", None),
        ] {
            assert_eq!(remote_url(remote).as_deref(), url);
        }
    }
}
