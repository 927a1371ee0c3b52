use crate::support::{Project, data, read_json};
use serde_json::{Value, json};

fn row(project: &Project, sku: &Value) -> Value {
    project.json(&format!("matrix {}", sku.as_str().unwrap()))[0].clone()
}

fn has_feature(row: &Value, feature: &str) -> bool {
    row["features"]
        .as_array()
        .unwrap()
        .contains(&json!(feature))
}

#[test]
#[ignore = "needs the reference data"]
fn linux_targets_keep_their_aks_names_and_bases() {
    let project = Project::empty();
    let jobs = read_json(data("agentbaker/linux-matrix.json"));
    let is_in_scope = |job: &&Value| {
        let flags = &job["variables"]["FEATURE_FLAGS"];
        job["builder"] == "packer" && flags != "kata" && flags != "NVIDIA_GB"
    };
    let jobs: Vec<&Value> = jobs
        .as_array()
        .unwrap()
        .iter()
        .filter(is_in_scope)
        .collect();
    assert_eq!(jobs.len(), 29);
    for job in jobs {
        let (row, variables) = (row(&project, &job["sku_name"]), &job["variables"]);
        let is_on = |name: &str| {
            variables[name]
                .as_str()
                .unwrap()
                .eq_ignore_ascii_case("true")
        };
        let base = json!({
            "publisher": variables["IMG_PUBLISHER"],
            "offer": variables["IMG_OFFER"],
            "sku": variables["IMG_SKU"],
            "version": job["effective_img_version"],
        });
        assert_eq!(row["sku"], job["sku_name"]);
        assert_eq!(row["definition"], job["sig_image_name"]);
        assert_eq!(row["base"], base);
        assert_eq!(row["disk_gb"], job["os_disk_size_gb"]);
        assert_eq!(
            format!("V{}", row["generation"]),
            variables["HYPERV_GENERATION"]
        );
        assert_eq!(row["arch"] == "arm64", variables["ARCHITECTURE"] == "ARM64");
        assert_eq!(has_feature(&row, "fips"), is_on("ENABLE_FIPS"));
        assert_eq!(has_feature(&row, "tl"), is_on("ENABLE_TRUSTED_LAUNCH"));
        assert_eq!(
            has_feature(&row, "cvm"),
            variables["FEATURE_FLAGS"] == "cvm"
        );
    }
}

#[test]
#[ignore = "needs the reference data"]
fn windows_targets_keep_their_aks_names_and_bases() {
    let project = Project::empty();
    let jobs = read_json(data("agentbaker/windows-matrix.json"));
    assert_eq!(jobs.as_array().unwrap().len(), 5);
    for job in jobs.as_array().unwrap() {
        let row = row(&project, &job["sku"]);
        assert_eq!(row["definition"], job["published_sku_name"]);
        assert_eq!(row["base"], job["base"]);
        assert_eq!(row["disk_gb"], job["os_disk_size_gb"]);
        assert_eq!(format!("V{}", row["generation"]), job["generation"]);
        assert_eq!(has_feature(&row, "tl"), job["trusted_launch"]);
    }
}
