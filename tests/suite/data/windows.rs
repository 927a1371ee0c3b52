use crate::support::{Project, data, read_json};

#[test]
#[ignore = "needs the reference data"]
fn the_real_settings_file_gives_each_sku_its_base_and_registry_values() {
    let real = fs_err::read(data("agentbaker/windows_settings.json")).unwrap();
    let project = Project::extending("").file("vhdbuilder/windows/windows_settings.json", real);
    let jobs = read_json(data("agentbaker/windows-matrix.json"));
    assert_eq!(jobs.as_array().unwrap().len(), 5);
    for job in jobs.as_array().unwrap() {
        let sku = job["sku"].as_str().unwrap();
        let plan = project.json(&format!("plan {sku} --builder azure"));
        let values = plan["windows"]["registry"].as_array().unwrap();
        assert_eq!(job["registry_key_count"], values.len());
        assert_eq!(plan["windows"]["patches"], job["patches"]);
        assert_eq!(plan["settings"]["base"], job["base"]);
    }
}
