//! Nothing that was kept is trusted blindly: layers, downloads and earlier outputs.

use crate::support::images::TARGET;
use crate::support::server::{Server, ok};
use crate::support::{Project, column};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

const LAYERED: &str = "stages = [{ name = 'kept', layer = true }, { name = 'last' }]\n\
    [[step]]\nname = 'kept'\nstage = 'kept'\nrun = 'head -c 1M <(yes sound) >/kept'\n";
const AGAIN: &str = "--builder nspawn --overwrite";

fn layer(project: &Project, index: usize) -> PathBuf {
    let plan = project.json(&format!("plan {TARGET} --builder nspawn"));
    let key = plan["layers"][index]["key"].as_str().unwrap();
    project.path(".cache/layers").join(key)
}

fn writable(path: PathBuf) -> File {
    File::options().read(true).write(true).open(path).unwrap()
}

fn offset_of(file: &File, text: &[u8]) -> u64 {
    let mut piece = vec![0; 1 << 20];
    let found = (0..).step_by(piece.len()).find_map(|start| {
        file.read_exact_at(&mut piece, start).unwrap();
        memchr::memmem::find(&piece, text).map(|at| start + at as u64)
    });
    found.unwrap()
}

#[test]
#[ignore = "builds an image"]
fn slow_a_changed_layer_or_output_is_noticed_and_made_again() {
    let project = Project::bare(LAYERED);
    project.build(AGAIN).succeeds();
    let (sound, vhd) = (project.disk().text("/kept"), format!("{TARGET}.vhd"));
    for path in [layer(&project, 1).join("disk.img"), project.output(&vhd)] {
        let disk = writable(path);
        let at = offset_of(&disk, &sound.as_bytes()[..600]);
        disk.write_all_at(b"evil", at).unwrap();
    }
    let record = writable(project.output("build.json"));
    record.set_modified(SystemTime::now()).unwrap();
    let refused = project.build("--builder nspawn");
    refused.exits(2, &["a build whose files have changed"]);
    let rebuilt = project.build(AGAIN);
    assert!(project.disk().text("/kept") == sound);
    rebuilt.exits(0, &["the cached kept layer is damaged"]);
}

#[test]
#[ignore = "builds an image"]
fn slow_a_layer_that_is_cut_short_or_misdescribed_is_made_again() {
    let project = Project::bare(LAYERED);
    project.build(AGAIN).succeeds();
    let description = layer(&project, 1).join("layer.json");
    let reword = || {
        let text = std::fs::read_to_string(&description).unwrap();
        std::fs::write(
            &description,
            text.replace("\"name\":\"kept", "\"name\":\"kelp"),
        )
        .unwrap();
    };
    let cut = |name: &str| writable(layer(&project, 1).join(name)).set_len(99).unwrap();
    let damages: [&dyn Fn(); 3] = [&|| cut("disk.img"), &|| cut("layer.json"), &reword];
    for damage in damages {
        damage();
        std::fs::remove_dir_all(project.path("out")).unwrap();
        project.build(AGAIN).exits(0, &["is damaged"]);
        assert_eq!(column(&project.record()["steps"], "name"), ["kept"]);
    }
}

#[test]
#[ignore = "builds an image"]
fn slow_using_a_layer_keeps_those_below_it_from_being_pruned_first() {
    let steps = LAYERED.replace(
        "{ name = 'last' }",
        "{ name = 'top', layer = true }, { name = 'last' }",
    );
    let project = Project::bare(&(steps + "[[step]]\nname = 'top'\nstage = 'top'\nrun = 'true'"));
    project.build(AGAIN).succeeds();
    let kept = project.json("cache");
    let mut names = column(&kept["entries"], "name");
    names.retain(|name| *name != TARGET);
    assert_eq!(
        names,
        ["kept", "top"].map(|stage| format!("{TARGET} {stage}"))
    );
    assert_eq!(kept["entries"][0]["kind"], "base");
}

#[test]
#[ignore = "builds an image"]
fn slow_an_unlocked_download_that_changes_ends_being_up_to_date() {
    let bytes = Arc::new(Mutex::new("old"));
    let served = Arc::clone(&bytes);
    let server = Server::start(move |_, _| ok(*served.lock().unwrap()));
    let project = Project::extending(&crate::cli::fetch::tool(&server.url("/tool"))).cached();
    project.build("--builder nspawn").succeeds();
    project.build("--builder nspawn").exits(0, &["up to date"]);
    *bytes.lock().unwrap() = "new";
    let refused = project.build("--builder nspawn");
    refused.exits(2, &["another download of `tool` 1.0"]);
    project.build(&format!("{AGAIN} --no-cache")).succeeds();
    assert_eq!(project.disk().text("/opt/tool"), "new");
}
