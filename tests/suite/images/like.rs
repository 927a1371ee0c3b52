//! Building again what was built before, with apt.

use crate::support::Project;
use crate::support::images::TARGET;
use crate::support::moving_on::{Story, declarations};
use crate::support::vendor::Vendor;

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
    story.fails(&like, &["vendor-agent is 2.0-1, and not 1.0-1", "--let-go"]);
}

#[test]
#[ignore = "builds images"]
fn slow_an_earlier_build_the_lock_and_a_kept_folder_outlast_upstream() {
    let vendor = Vendor::with_later_versions();
    let project = Project::extending(&declarations(&vendor, "debian")).with_base();
    vendor.give_keys(&project);
    let story = Story {
        project: &project,
        vendor: &vendor,
        target: TARGET,
    };
    story.tell_whole();
}
