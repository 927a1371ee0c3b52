//! `vhd serve`, on versions that are in a gallery.

use super::upkeep::{DEBIAN, profile, release, workspace};
use crate::support::bed::Bed;
use crate::support::bed_faults::Fault;
use crate::support::service::{BOOTSTRAP, LATEST, image_request, least_request, with};
use serde_json::{Value, json};

const DISTRO: &str =
    "[serve.distros]\ndebian = { target = 'debian-12-gen2', gallery = 'AKSUbuntu' }";
const LISTING: &str = "GET */versions";

fn in_regions(regions: Value) -> Value {
    profile(json!({ "targetRegions": regions }))
}

#[test]
#[ignore = "needs az and root"]
fn each_region_gets_its_latest_release_and_no_request_asks_azure() {
    let bed = Bed::start();
    let project = workspace(DISTRO).on(&bed);
    let everywhere =
        || json!([{ "name": "East US" }, { "name": "West Europe" }, { "name": "North Europe" }]);
    let state = |state| json!({ "properties": { "provisioningState": state } });
    release(&bed, DEBIAN, "202601.01.0", in_regions(everywhere()));
    let regions =
        json!([{ "name": "West Europe" }, { "name": "North Europe", "excludeFromLatest": true }]);
    release(&bed, DEBIAN, "202601.2.0", in_regions(regions));
    let replicas =
        json!({ "bed": { "replicas": { "westeurope": "Failed", "northeurope": "Failed" } } });
    release(
        &bed,
        DEBIAN,
        "202601.03.0",
        with(with(in_regions(everywhere()), state("Failed")), replicas),
    );
    release(
        &bed,
        DEBIAN,
        "202601.04.0",
        profile(json!({ "excludeFromLatest": true })),
    );
    release(
        &bed,
        DEBIAN,
        "202601.05.0",
        json!({ "tags": { "vhd-temporary": "true" } }),
    );
    release(&bed, DEBIAN, "202601.06.0", state("Creating"));
    release(
        &bed,
        &format!("{DEBIAN}-candidates"),
        "202601.07.0",
        json!({}),
    );

    // Only here, where there is nothing but loopback, does it listen on every interface.
    let mut service = project.serve_on(":0", "--refresh 3600 --allow-unauthenticated debian-*");
    service.address = service.address.replace("0.0.0.0", "127.0.0.1");
    let asked = bed.requests().len();
    bed.enter(|| {
        let latest = |region| service.post(LATEST, &image_request("debian", region));
        let versions = ["eastus", "West Europe", "northeurope", ""]
            .map(|it| latest(it).json()["Version"].clone());
        assert_eq!(
            versions,
            ["202601.03.0", "202601.02.0", "202601.01.0", "202601.03.0"]
        );
        latest("westus").refuses(&["no release for this region"]);
        let request = with(
            least_request("debian"),
            json!({ "ContainerService": { "location": "westeurope" } }),
        );
        assert_eq!(
            service.post(BOOTSTRAP, &request).json()["SigImageConfig"]["Version"],
            "202601.02.0"
        );
    });
    assert_eq!(bed.requests().len(), asked);
}

#[test]
#[ignore = "needs az and root"]
fn slow_the_last_answer_is_served_while_the_gallery_is_down_and_a_withdrawal_is_seen_after() {
    let bed = Bed::start();
    let project = workspace(DISTRO).on(&bed);
    release(&bed, DEBIAN, "202601.01.0", json!({}));
    release(&bed, DEBIAN, "202601.02.0", json!({}));
    let service = project.serve("--refresh 1 debian-*");
    let version = || {
        bed.enter(|| {
            service
                .post(LATEST, &image_request("debian", "eastus"))
                .json()["Version"]
                .clone()
        })
    };
    let health = || bed.enter(|| service.get("/healthz"));

    let down = bed.inject(LISTING, Fault::dropped().always());
    service.wait_until(|| {
        service
            .log()
            .contains("serving the last answer for `debian-12-gen2`")
    });
    assert_eq!(version(), "202601.02.0");
    assert!(health().status == 200 && health().text.starts_with("stale: "));
    down.release();
    project
        .vhd("release withdraw 202601.02.0 debian-*")
        .succeeds();
    service.wait_until(|| version() == "202601.01.0");
    assert_eq!(health().text, "");

    // Neither a request nor the end waits for `az`.
    let hanging = bed.inject(LISTING, Fault::stalled().always());
    hanging.wait_for_hit();
    assert_eq!(version(), "202601.01.0");
    service.wait_until(|| service.log().contains("no answer came in 120 s"));
    let hits = hanging.hits();
    service.wait_until(|| hanging.hits() > hits);
    service.terminate();
    service.finish().succeeds();
}
