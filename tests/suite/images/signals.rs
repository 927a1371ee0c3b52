//! However a build ends, it leaves nothing running, attached or half written.

use crate::support::images::TARGET;
use crate::support::{Project, VERSION};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

/// A build that has reached a step which never ends. `name` is that step's process.
fn stuck_build(name: &str) -> (Project, Child) {
    let project = Project::bare(&format!(
        "[[step]]\nname = 'wait'\nrun = 'echo stuck; exec -a {name} sleep 600'"
    ));
    let mut command = project.command(&format!(
        "build {TARGET} --image-version {VERSION} --builder nspawn"
    ));
    let mut build = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(build.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line.ends_with(" stuck")));
    std::thread::spawn(move || lines.count());
    (project, build)
}

/// Processes, mounts and loop devices that mention the project or the step.
fn remains(project: &Project, name: &str) -> Vec<String> {
    let root = project.path("");
    let folder = root
        .file_name()
        .unwrap()
        .to_str()
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap();
    let files = |parent: &str, name: &'static str| {
        std::fs::read_dir(parent)
            .unwrap()
            .flatten()
            .map(move |entry| entry.path().join(name))
    };
    let texts = files("/proc", "cmdline").chain(files("/sys/block", "loop/backing_file"));
    let texts = texts
        .chain(["/proc/mounts".into()])
        .filter_map(|path| std::fs::read_to_string(path).ok());
    let folders =
        files("/proc", "cwd").filter_map(|link| Some(link.read_link().ok()?.display().to_string()));
    texts
        .chain(folders)
        .filter(|text| text.contains(folder) || text.starts_with(name))
        .collect()
}

fn outputs(project: &Project) -> Vec<String> {
    let entries = std::fs::read_dir(project.path("out")).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
#[ignore = "builds an image"]
fn ctrl_c_and_sigterm_leave_nothing() {
    for (signal, name) in [
        (Signal::INT, "stuck-until-int"),
        (Signal::TERM, "stuck-until-term"),
    ] {
        let (project, mut build) = stuck_build(name);
        assert_ne!(remains(&project, name), [""; 0]);
        kill_process(Pid::from_child(&build), signal).unwrap();
        assert_eq!(build.wait().unwrap().code(), Some(1));
        assert_eq!(remains(&project, name), [""; 0]);
        assert_eq!(outputs(&project), [""; 0]);
    }
}

#[test]
#[ignore = "builds an image"]
fn after_a_kill_the_next_run_clears_up() {
    let name = "stuck-until-kill";
    let (project, mut build) = stuck_build(name);
    build.kill().unwrap();
    build.wait().unwrap();
    project.write("vhdbuilder/more.toml", "");
    project.build("--builder nspawn").succeeds();
    let deadline = Instant::now() + Duration::from_secs(60);
    while !remains(&project, name).is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(remains(&project, name), [""; 0]);
    assert_eq!(outputs(&project), [TARGET]);
}
