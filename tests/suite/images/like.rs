//! Building again what was built before, with apt.

use crate::support::Project;
use crate::support::images::TARGET;
use crate::support::moving_on::{Story, declarations, fixed};
use crate::support::vendor::{SNAPSHOT, Vendor};

#[test]
#[ignore = "builds images"]
fn a_workspace_of_its_own_scripts_is_held_to_an_earlier_build() {
    let vendor = Vendor::with_later_versions();
    let script = format!(
        "echo 'deb [trusted=yes] {} stable main' >/etc/apt/sources.list\napt-get update\napt-get install --yes vendor-agent",
        vendor.server.url("/debian")
    );
    let project = Project::bare(&format!(
        "network.allow = ['{}']\n[[step]]\nname = 'agent'\nrun = '''\n{script}'''",
        vendor.server.address
    ));
    let story = Story {
        project: &project,
        vendor: &vendor,
        target: TARGET,
    };
    let like = story.begin();
    vendor.offer("2.0");
    story.fails(
        &like,
        &[
            "vendor-agent is 2.0-1, and not 1.0-1",
            "can no longer be had",
        ],
    );
}

#[test]
#[ignore = "builds images"]
fn slow_an_earlier_build_the_lock_and_a_kept_folder_outlast_upstream() {
    let vendor = Vendor::with_later_versions();
    let project = Project::extending(&declarations(&vendor, "debian")).with_base();
    // Each set of pins has layers of its own.
    let project = project.env("VHD_CACHE_LIMIT", "5G");
    vendor.give_keys(&project);
    let story = Story {
        project: &project,
        vendor: &vendor,
        target: TARGET,
    };
    story.tell_whole();
}

#[test]
#[ignore = "builds images"]
fn slow_a_package_that_is_let_go_comes_from_past_the_snapshot() {
    let vendor = Vendor::with_later_versions();
    vendor.offer("2.0");
    let (real, named) = (vendor.server.url(""), "http://vendor.test");
    // Debian stands for its own snapshot.
    let project = Project::extending(&format!(
        "network.mirrors = {{ '{named}' = '{real}' }}\n[network.snapshots]\n'{named}' = '{named}/{{snapshot}}'\n\
         'http://deb.debian.org/debian' = 'http://deb.debian.org/debian'\n{}",
        declarations(&vendor, "debian").replace(&real, named)
    ))
    .cached();
    vendor.give_keys(&project);
    project.write(
        "vhdbuilder/vhd.lock",
        format!("format = 1\napt_snapshot = '{SNAPSHOT}'"),
    );
    let story = Story {
        project: &project,
        vendor: &vendor,
        target: TARGET,
    };
    assert_eq!(story.build("first", "").0, "1.0-1");
    fs_err::remove_file(project.path("vhdbuilder/vhd.lock")).unwrap();
    let let_go = format!("--like first/{TARGET} --let-go vendor-agent");
    assert_eq!(story.build("fixed", &let_go), fixed());
    assert_eq!(
        story.build("again", &format!("--like fixed/{TARGET}")).0,
        "2.0-1"
    );
}

#[test]
#[ignore = "builds images"]
fn slow_a_component_without_its_revision_keeps_the_pinned_one() {
    let vendor = Vendor::with_later_versions();
    let project = Project::extending(&format!(
        "[[component]]\nname = 'vendor-agent'\nversion = '1.0'\nplacement = 'install'\n\
         [[step]]\nname = 'vendor'\nstage = 'components'\nbefore = 'components'\n\
         run = 'echo \"deb [trusted=yes] {} stable main\" >/etc/apt/sources.list.d/vendor.list'\n\
         [network]\nallow = ['{}']",
        vendor.server.url("/debian"),
        vendor.server.address
    ))
    .cached();
    let story = Story {
        project: &project,
        vendor: &vendor,
        target: TARGET,
    };
    assert_eq!(story.build("first", "").0, "1.0-1");
    vendor.offer("1.0_1.0+b1");
    assert_eq!(
        story.build("again", &format!("--like first/{TARGET}")).0,
        "1.0-1"
    );
}
