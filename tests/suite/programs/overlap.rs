//! A local build makes its base while it gathers the rest.

use crate::support::Project;
use crate::support::server::{Server, ok, sha256};
use std::time::Duration;

/// The base arrives only once the generator has begun, and long before it would end.
#[test]
#[ignore = "needs Packer and QEMU"]
fn the_base_is_made_while_files_are_generated_and_a_failure_stops_both() {
    let project = Project::empty();
    let generating = project.path("generating");
    let server = Server::start(move |_, _| {
        for _ in (0..6000).take_while(|_| !generating.exists()) {
            std::thread::sleep(Duration::from_millis(10));
        }
        ok("tampered")
    });
    let manifest = format!(
        "format = 1\nextends = 'builtin'\n\
         [[set]]\nlocal.image = {{ url = '{}', sha256 = '{}' }}\n\
         [[file]]\nfrom = 'tool'\nto = '/tool'\n\
         generate.command = ['sh', '-c', 'touch generating; sleep 120; touch finished']",
        server.url("/base.img"),
        sha256("base")
    );
    project.write("vhdbuilder/vhd.toml", manifest);
    project
        .build("--builder qemu")
        .exits(1, &["base.img", &sha256("tampered")]);
    assert!(project.path("generating").exists());
    assert!(!project.path("finished").exists());
}
