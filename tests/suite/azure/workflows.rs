//! The files of `vhd init --github-actions`, run on the test bed.

use super::pipelines::{STEPS, team};
use super::upkeep::DEBIAN;
use crate::support::bed::{Bed, SUBSCRIPTION, TENANT};
use crate::support::runner::play;
use crate::support::server::{Server, ok};
use crate::support::{Project, column};
use serde_json::{Value, json};

/// GitHub's issuer of tokens, and a repository that is set up. The bed's own sign-in is not used.
fn repository(bed: &Bed, token: &'static str) -> (Server, Value) {
    bed.facts(json!({ "secret": "a-federated-token" }));
    let answer = move |_: &str, _: &str| ok(json!({ "value": token }).to_string());
    let issuer = bed.enter(|| Server::start(answer));
    let context = json!({
        "id-token": {
            "ACTIONS_ID_TOKEN_REQUEST_URL": issuer.url("/token?api-version=2.0"),
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "of-the-job",
        },
        "vars": {
            "AZURE_CLIENT_ID": "cccccccc-cccc-cccc-cccc-cccccccccccc",
            "AZURE_TENANT_ID": TENANT,
            "SUBSCRIPTION_ID": SUBSCRIPTION,
            "AZURE_RESOURCE_GROUP_NAME": "images",
            "SIG_GALLERY_NAME": "nodes",
            "PACKER_BUILD_LOCATION": "eastus",
        },
    });
    (issuer, context)
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_release_signs_in_and_publishes_only_what_is_locked() {
    let bed = Bed::start().with_guests();
    let project = team(&bed);
    let (issuer, mut context) = repository(&bed, "a-federated-token");
    context["inputs"] = json!({ "family": "linux", "targets": DEBIAN });
    let run = play(&project, "vhd-release.yml", context.clone()).succeeds();
    assert_eq!(run.titles(DEBIAN), STEPS);
    let latest = project.json(&format!("release latest {DEBIAN}"));
    assert_eq!(column(&latest, "version"), [&run.outputs["plan.version"]]);
    bed.assert_nothing_temporary_is_left();
    let left = |file| project.read(&format!(".agent/{DEBIAN}/{file}"));
    assert!(left("out/junit.xml").contains(r#"failures="0""#));
    assert!(left("STEP_SUMMARY").contains("checks passed"));

    std::fs::remove_file(project.path("vhdbuilder/vhd.lock")).unwrap();
    let run = play(&project, "vhd-release.yml", context);
    assert_eq!(run.titles(DEBIAN), [STEPS[0], STEPS[4]]);
    let is_refusal = |text: &str| text.contains("::error::`vhdbuilder/vhd.lock` does not exist");
    assert!(run.steps.iter().any(|it| is_refusal(&it.outcome.stderr)));
    bed.enter(|| drop(issuer));
}

#[test]
#[ignore = "needs az, Packer and root"]
fn the_monthly_schedule_releases_windows() {
    let bed = Bed::start();
    let project = Project::extending("groups.release = ['debian-12-gen2']").on(&bed);
    let project = project.with_pipelines("--github-actions");
    let schedule = "0 18 15 * *";
    let workflow = project.read(".github/workflows/vhd-release.yml");
    assert!(workflow.contains(&format!("- cron: \"{schedule}\"")));
    let context = json!({ "github": { "event": { "schedule": schedule } } });
    let last = play(&project, "vhd-release.yml", context)
        .steps
        .pop()
        .unwrap();
    last.outcome.exits(2, &["no target is left"]);
}

#[test]
#[ignore = "needs az and root"]
fn the_clean_up_signs_in_with_the_token_of_its_job() {
    let bed = Bed::start();
    let project = Project::extending("").on(&bed);
    let project = project.with_pipelines("--github-actions");
    let left = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/vhd-build-left");
    let tags = json!({ "vhd-target": DEBIAN, "vhd-temporary": "2020-01-01T00:00:00Z" });
    bed.put(&left, json!({ "location": "eastus", "tags": tags }));
    assert!(
        play(&project, "vhd-clean-up.yml", json!({}))
            .steps
            .is_empty()
    );

    let (issuer, context) = repository(&bed, "of-another-repository");
    let last = play(&project, "vhd-clean-up.yml", context)
        .steps
        .pop()
        .unwrap();
    let said = ["its secret is wrong", "needs a federated credential"];
    last.outcome.exits(1, &said);
    bed.enter(|| drop(issuer));

    let (issuer, context) = repository(&bed, "a-federated-token");
    play(&project, "vhd-clean-up.yml", context).succeeds();
    let request = &issuer.requests()[0];
    assert!(request.contains("&audience=api://AzureADTokenExchange "));
    assert!(request.contains("Authorization: Bearer of-the-job"));
    bed.enter(|| drop(issuer));
    bed.settle();
    assert!(bed.get(&left).is_null());
}
