//! `SOURCE_DATE_EPOCH` in a plan.

use crate::support::{Project, column};
use serde_json::Value;

const PLAN: &str = "plan debian-12-gen2 --builder nspawn";
const VARIABLE: &str = "SOURCE_DATE_EPOCH";
const FIXED: &str = "315619200";

fn plan(manifest: &str, epoch: &str) -> Value {
    let project = Project::extending(manifest).env("VHD_LOCAL", "");
    project.env(VARIABLE, epoch).json(PLAN)
}

fn given_to<'a>(plan: &'a Value, name: &str) -> Option<&'a str> {
    let mut steps = plan["steps"].as_array().unwrap().iter();
    steps.find(|step| step["name"] == name).unwrap()["env"][VARIABLE].as_str()
}

#[test]
fn a_new_time_changes_the_fingerprint_and_only_the_layers_that_name_it() {
    let quiet = "[[user]]\nname = 'one'\n[[install]]\npackages = ['tcpdump']\n\
        [[step]]\nname = 'mine'\nrun = 'make'";
    let [none, one, other] = ["", "1700000000", " 1700000001\r\n"].map(|it| plan(quiet, it));
    assert_eq!(other["source_date_epoch"], 1_700_000_001);
    assert_ne!(one["fingerprint"], other["fingerprint"]);
    assert_eq!(none["layers"], one["layers"]);
    assert_eq!(given_to(&one, "mine"), Some(FIXED));
    assert_eq!(given_to(&one, "cleanup"), Some("1700000000"));
    assert_eq!(given_to(&none, "cleanup"), Some(FIXED));

    for asking in [
        quiet.replace("make", "echo $SOURCE_DATE_EPOCH"),
        format!("{quiet}\npass_env = ['{VARIABLE}']"),
    ] {
        let [one, other] = ["1", "2"].map(|epoch| plan(&asking, epoch));
        assert_eq!(given_to(&other, "mine"), Some("2"));
        let [one, other] = [&one, &other].map(|plan| column(&plan["layers"], "key"));
        assert_eq!(one[..4], other[..4]);
        assert_ne!(one[4], other[4]);
    }
}

#[test]
fn without_a_fixed_time_every_script_gets_the_hosts_or_none() {
    let manifest = "[[set]]\nenv.SOURCE_DATE_EPOCH = ''\n\
        [[check]]\nname = 'gate'\nrun = 'true'\nin_build = true\n\
        [[step]]\nname = 'own'\nrun = 'true'\nstage = 'finish'\nenv.SOURCE_DATE_EPOCH = '7'";
    let (given, none) = (plan(manifest, "5"), plan(manifest, ""));
    for step in ["os-packages", "check-gate", "cleanup"] {
        assert_eq!(given_to(&given, step), Some("5"));
        assert_eq!(given_to(&none, step), None);
    }
    assert_eq!(given_to(&given, "own"), Some("7"));
}

#[test]
fn what_is_not_a_time_is_refused() {
    for value in ["yesterday", "-1", "1.5", "1700000000000", "2026-01-05"] {
        let refusal = Project::empty().env(VARIABLE, value).vhd(PLAN);
        refusal.exits(2, &[VARIABLE, value, "seconds since 1970", "git log"]);
    }
}
