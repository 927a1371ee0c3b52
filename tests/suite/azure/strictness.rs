//! The test bed refuses the VMs and the requests that Azure does, and takes the right form of each.

use crate::support::Project;
use crate::support::bed::{Bed, GALLERY, GROUP, SUBSCRIPTION};
use crate::support::bed_arm::{Answer, patched};
use serde_json::{Value, json};

const DEBIAN: &str = "Debian:debian-12:12-gen2";

/// Asks for a VM of Debian with these changes to its body, and removes one that is made.
fn try_vm(bed: &Bed, changes: &[&Value]) -> Answer {
    let (id, card) = (
        "Compute/virtualMachines/vm",
        "Network/networkInterfaces/card",
    );
    let [id, card] = [id, card].map(|name| format!("{GROUP}/providers/Microsoft.{name}"));
    bed.put(&card, json!({}));
    let login =
        json!({ "computerName": "vm", "adminUsername": "tester", "adminPassword": "Made-up-1" });
    let image = json!({ "publisher": "Debian", "offer": "debian-12", "sku": "12-gen2", "version": "latest" });
    let usual = json!({ "location": "eastus", "properties": {
        "hardwareProfile": { "vmSize": "Standard_D2ds_v5" },
        "storageProfile": { "imageReference": image, "osDisk": { "createOption": "FromImage" } },
        "osProfile": login,
        "networkProfile": { "networkInterfaces": [{ "id": card }] },
    }});
    let body = changes
        .iter()
        .fold(usual, |body, &change| patched(body, change.clone()));
    let answer = bed.arm_put(&id, "2024-11-01", body);
    bed.remove(&id);
    answer
}

fn size(name: &str) -> Value {
    json!({ "properties": { "hardwareProfile": { "vmSize": format!("Standard_{name}") } } })
}

fn storage(profile: Value) -> Value {
    json!({ "properties": { "storageProfile": profile } })
}

fn from_gallery(id: &str) -> Value {
    storage(
        json!({ "imageReference": { "id": id, "publisher": null, "offer": null, "sku": null, "version": null } }),
    )
}

/// The change that starts a VM from a new version of a new definition.
fn from_definition(bed: &Bed, name: &str, definition: Value) -> Value {
    let id = format!("{GALLERY}/images/{name}/versions/1.0.0");
    bed.control(
        "seed_version",
        json!({ "id": id, "definition": definition }),
    );
    from_gallery(&id)
}

fn exact_version(answer: Answer) -> Value {
    answer.succeeds()["properties"]["storageProfile"]["imageReference"]["exactVersion"].take()
}

#[test]
#[ignore = "needs az and root"]
fn a_vm_must_have_a_security_type_of_its_image_and_of_its_size() {
    let bed = Bed::start();
    let profile = |kind| {
        let uefi = json!({ "secureBootEnabled": true, "vTpmEnabled": true });
        json!({ "properties": { "securityProfile": { "securityType": kind, "uefiSettings": uefi } } })
    };
    let (standard, trusted) = (json!({}), profile("TrustedLaunch"));
    let encryption = json!({ "securityProfile": { "securityEncryptionType": "VMGuestStateOnly" } });
    let encrypted = storage(json!({ "osDisk": { "managedDisk": encryption } }));
    let unencrypted = patched(profile("ConfidentialVM"), size("DC2ads_v5"));
    let confidential = patched(unencrypted.clone(), encrypted);
    for (security, starts) in [
        ("none", [true, false, false]),
        ("TrustedLaunch", [false, true, false]),
        ("ConfidentialVM", [false, false, true]),
        ("TrustedLaunchSupported", [true, true, false]),
        ("ConfidentialVmSupported", [true, false, true]),
    ] {
        let feature =
            (security != "none").then(|| json!({ "name": "SecurityType", "value": security }));
        let image = from_definition(
            &bed,
            security,
            json!({ "features": Vec::from_iter(feature) }),
        );
        for (vm, does_start) in [&standard, &trusted, &confidential].into_iter().zip(starts) {
            let answer = try_vm(&bed, &[&image, vm]);
            match does_start {
                true => assert_eq!(exact_version(answer), "1.0.0"),
                false => answer.is_refused("provided"),
            }
        }
    }
    let image = from_gallery(&format!("{GALLERY}/images/ConfidentialVmSupported"));
    try_vm(&bed, &[&image, &unencrypted]).is_refused("securityEncryptionType");
    try_vm(&bed, &[&image, &confidential, &size("D2ds_v5")])
        .is_refused("'ConfidentialVM' security type");
    try_vm(&bed, &[&size("DC2ads_v5")]).is_refused("'<NULL>' security type");
    let arm64 = storage(json!({ "imageReference": { "sku": "12-arm64" } }));
    try_vm(&bed, &[&arm64, &trusted, &size("D2pds_v5")])
        .is_refused("'TrustedLaunch' security type");
    try_vm(&bed, &[&arm64, &trusted, &size("D2pds_v6")]).succeeds();
}

#[test]
#[ignore = "needs az and root"]
fn a_vm_must_fit_its_image() {
    let bed = Bed::start();
    let sku = |name| storage(json!({ "imageReference": { "sku": name } }));
    let disk = |gb| storage(json!({ "osDisk": { "diskSizeGB": gb } }));
    let scsi = from_definition(&bed, "scsi", json!({}));
    let specialized = from_definition(&bed, "specialized", json!({ "osState": "Specialized" }));
    let no_login = json!({ "properties": { "osProfile": null } });
    // Each change is refused alone, and taken with the second.
    for (change, refusal, cure) in [
        (
            size("D2_v2"),
            "cannot boot Hypervisor Generation '2'",
            sku("12"),
        ),
        (sku("12-arm64"), "CPU Architecture", size("D2pds_v5")),
        (
            disk(29),
            "smaller than the size of the corresponding disk",
            disk(30),
        ),
        (
            patched(scsi, size("D2ds_v6")),
            "disk controller",
            size("D2ds_v5"),
        ),
        (
            specialized.clone(),
            "'osProfile' is not allowed",
            no_login.clone(),
        ),
        (no_login, "'osProfile' is missing", specialized),
        (sku("99"), "PlatformImageNotFound", sku("12")),
        (size("D3ds_v5"), "SkuNotAvailable", size("D2ds_v6")),
    ] {
        try_vm(&bed, &[&change]).is_refused(refusal);
        try_vm(&bed, &[&change, &cure]).succeeds();
    }
}

#[test]
#[ignore = "needs az and root"]
fn a_base_may_be_deprecated_or_need_its_plan_and_terms() {
    let bed = Bed::start();
    let pinned = storage(json!({ "imageReference": { "version": "1.10.0" } }));
    assert_eq!(exact_version(try_vm(&bed, &[])), "1.10.0");
    bed.facts(
        json!({ "images": { DEBIAN: { "versions": { "1.10.0": { "deprecated": true } } } } }),
    );
    try_vm(&bed, &[&pinned]).is_refused("ImageVersionDeprecated");
    assert_eq!(exact_version(try_vm(&bed, &[])), "1.9.0");
    let show = bed.try_az(&format!(
        "vm image show --location eastus --urn {DEBIAN}:1.10.0"
    ));
    show.exits(3, &["ImageVersionDeprecated"]);

    let plan = json!({ "plan": { "publisher": "debian", "product": "debian-12", "name": "paid" } });
    try_vm(&bed, &[&plan]).is_refused("does not need Plan information");
    bed.facts(json!({ "images": { DEBIAN: plan } }));
    try_vm(&bed, &[]).is_refused("requires Plan information");
    try_vm(&bed, &[&plan]).is_refused("not accepted the legal terms");
    let terms = bed.az(&format!("vm image terms accept --urn {DEBIAN}:latest"));
    assert_eq!(terms["accepted"], true);
    try_vm(&bed, &[&plan]).succeeds();
}

#[test]
#[ignore = "needs az and root"]
fn quotas_count_the_vms_of_a_region_and_a_size_can_be_restricted() {
    let bed = Bed::start();
    let other = format!("{GROUP}/providers/Microsoft.Compute/virtualMachines/other");
    bed.put(
        &other,
        patched(
            size("D4ds_v5"),
            json!({ "bed": { "power": "deallocated" } }),
        ),
    );
    let spot = json!({ "properties": { "priority": "Spot" } });
    for (quota, title) in [
        ("standardDDSv5Family", "standardDDSv5Family"),
        ("cores", "Total Regional"),
    ] {
        bed.facts(json!({ "quota": { quota: 5 } }));
        try_vm(&bed, &[]).is_refused(&format!("exceeding approved {title} Cores quota"));
        try_vm(&bed, &[&spot]).succeeds();
        bed.facts(json!({ "quota": { quota: 6 } }));
        try_vm(&bed, &[]).succeeds();
    }
    bed.facts(json!({ "quota": { "eastus/lowPriorityCores": 1 } }));
    try_vm(&bed, &[&spot]).is_refused("LowPriorityCores");
    let cores = bed.az(
        "vm list-usage --location eastus --query \"[?name.value=='cores'].[currentValue,limit]\"",
    );
    assert_eq!(cores, json!([["4", "6"]]));

    bed.facts(json!({ "sizes": { "Standard_D2ds_v5": { "restricted": ["eastus"] } } }));
    try_vm(&bed, &[]).is_refused("SkuNotAvailable");
    let skus = format!(
        "/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/skus?api-version=2021-07-01"
    );
    for (region, count) in [("eastus", 1), ("westus", 0)] {
        let listed = bed.arm(
            "GET",
            &format!("{skus}&$filter=location+eq+%27{region}%27"),
            Value::Null,
        );
        let first = listed.succeeds()["value"][0].take();
        assert_eq!(first["name"], "Standard_D2ds_v5");
        assert_eq!(first["restrictions"].as_array().unwrap().len(), count);
    }
    bed.facts(json!({ "providers": { "Microsoft.Compute": "NotRegistered" } }));
    try_vm(&bed, &[&size("D2ds_v6")]).is_refused("MissingSubscriptionRegistration");
}

#[test]
#[ignore = "needs az and root"]
fn latest_is_the_highest_version_that_the_region_has_and_does_not_exclude() {
    let bed = Bed::start();
    let definition = format!("{GALLERY}/images/node");
    let seed = |name, profile| {
        let version =
            json!({ "location": "westus", "properties": { "publishingProfile": profile } });
        bed.control(
            "seed_version",
            json!({ "id": format!("{definition}/versions/{name}"), "version": version }),
        );
    };
    let latest = || try_vm(&bed, &[&from_gallery(&definition)]);
    let both = json!([{ "name": "westus" }, { "name": "eastus" }]);
    seed("2.0.0", json!({}));
    latest().is_refused("is not available in eastus region");
    try_vm(
        &bed,
        &[&from_gallery(&format!("{definition}/versions/2.0.0"))],
    )
    .is_refused("GalleryImageNotFound");
    seed("1.10.0", json!({ "targetRegions": both }));
    seed("1.9.0", json!({ "targetRegions": both }));
    seed(
        "1.11.0",
        json!({ "targetRegions": both, "excludeFromLatest": true }),
    );
    assert_eq!(exact_version(latest()), "1.10.0");
    let but_here = json!([{ "name": "westus" }, { "name": "eastus", "excludeFromLatest": false }]);
    seed(
        "1.11.0",
        json!({ "targetRegions": but_here, "excludeFromLatest": true }),
    );
    assert_eq!(exact_version(latest()), "1.11.0");
}

#[test]
#[ignore = "needs az and root"]
fn what_the_bed_does_not_know_is_refused_and_noted() {
    let bed = Bed::start();
    let gallery = |properties| json!({ "location": "eastus", "properties": properties });
    let snapshot = format!("{GROUP}/providers/Microsoft.Compute/snapshots/one");
    for (id, api_version, properties, what) in [
        (snapshot.as_str(), "2024-03-03", json!({}), "snapshots"),
        (GALLERY, "2024-03-04", json!({}), "api-version 2024-03-04"),
        (
            GALLERY,
            "2024-03-03",
            json!({ "sharingProfile": {} }),
            "sharingProfile",
        ),
    ] {
        bed.arm_put(id, api_version, gallery(properties))
            .is_refused(what);
        let complaints = bed.control("complaints", json!({}));
        assert!(complaints.to_string().contains(what), "{complaints}");
    }
    bed.arm_put(GALLERY, "2024-03-03", gallery(json!({})))
        .succeeds();
}

#[test]
#[ignore = "needs az and root"]
fn the_marketplace_has_the_base_of_every_target() {
    let bed = Bed::start();
    let targets = Project::empty().json("matrix");
    assert!(targets.as_array().unwrap().len() > 30);
    let targets = targets.as_array().unwrap().iter();
    for target in targets.filter(|target| target["features"] != json!(["root"])) {
        let mut image = json!({ "imageReference": target["base"], "osDisk": { "diskSizeGB": target["disk_gb"] } });
        image["osDisk"]["osType"] = target["family"].clone();
        // But for that of `cvm`, whose bases lack NVMe, each size takes one generation and architecture.
        let fitting = match (target["generation"] == 1, target["arch"] == "arm64") {
            (true, _) => "D2_v2",
            (_, true) => "D2pds_v5",
            _ if target["features"] == json!(["cvm"]) => "D2ds_v5",
            _ => "D2ds_v6",
        };
        let answer = try_vm(&bed, &[&storage(image), &size(fitting)]);
        assert!(
            answer.status < 300,
            "{}: {answer:?}; see tests/bed/marketplace.py",
            target["name"]
        );
    }
}

#[test]
#[ignore = "needs az and root"]
fn slow_a_refusal_reaches_az_through_a_deployment() {
    let bed = Bed::start();
    let create = |flags| {
        let login = "--admin-username tester --admin-password Made-up-password-1";
        let image = format!("--image {DEBIAN}:latest --size Standard_D2ds_v5");
        bed.try_az(&format!(
            "vm create -g images -n vm {image} {login} {flags}"
        ))
    };
    create("--os-disk-size-gb 29").exits(1, &["smaller than the size"]);
    bed.facts(json!({ "quota": { "cores": 1 } }));
    create("").exits(1, &["QuotaExceeded"]);
    bed.facts(json!({ "quota": { "cores": 2 } }));
    create("--os-disk-size-gb 30").succeeds();
}
