//! What holds for any request to the bootstrap route.

use super::serve_bootstrap::{FEW, UBUNTU};
use crate::support::Project;
use crate::support::service::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::default()
    })
}

fn recased(value: &Value, is_upper: &mut impl Iterator<Item = bool>) -> Value {
    let Some(members) = value.as_object() else {
        return value.clone();
    };
    let member = |(key, inner): (&String, &Value)| {
        let letters = key.chars().zip(&mut *is_upper);
        let spelt = String::from_iter(letters.map(|(letter, is_upper)| match is_upper {
            true => letter.to_ascii_uppercase(),
            false => letter.to_ascii_lowercase(),
        }));
        match ["KubeletConfig", "customNodeLabels", "galleries"].contains(&&**key) {
            true => (spelt, inner.clone()),
            false => (spelt, recased(inner, is_upper)),
        }
    };
    members.iter().map(member).collect()
}

#[test]
fn the_letter_case_of_a_field_changes_nothing() {
    let project = Project::empty();
    let (service, request) = (project.serve(FEW), linux_request(UBUNTU));
    let expected = service.post(BOOTSTRAP, &request);
    assert_eq!(expected.status, 200);
    let run = seeded(30).run(&prop::collection::vec(any::<bool>(), 1..20), |cases| {
        let request = recased(&request, &mut cases.into_iter().cycle());
        prop_assert_eq!(&service.post(BOOTSTRAP, &request), &expected);
        Ok(())
    });
    run.unwrap();
}

fn places(value: &Value, at: String) -> Vec<String> {
    let members = value.as_object().into_iter().flatten();
    let inner =
        members.flat_map(|(key, it)| places(it, format!("{at}/{}", key.replace('/', "~1"))));
    inner.chain([at.clone()]).collect()
}

#[test]
fn no_value_of_any_field_is_echoed_logged_or_run() {
    const MARK: &str = "s3cr3t0s3cr3t0s3cr3t0";
    let project = Project::empty();
    let service = project.serve(FEW);
    let principal = properties(
        json!({ "servicePrincipalProfile": { "clientId": ID, "secret": "0123456789abcdefgh" } }),
    );
    for request in [linux_request(UBUNTU), windows_request()] {
        let request = with(request, principal.clone());
        let places = prop::sample::select(places(&request, String::new()));
        let run = seeded(250).run(
            &(places, "['\";&|$`%^ \n<>(){}]{1,3}", 0..5_usize),
            |(place, signs, shape)| {
                let text = format!("{MARK}{signs}x");
                let shapes = [
                    json!(text),
                    json!(text),
                    json!([text]),
                    json!({ text.clone(): text }),
                    json!({ MARK: 1 }),
                ];
                let mut request = request.clone();
                *request.pointer_mut(&place).unwrap() = shapes[shape].clone();
                let reply = service.post(BOOTSTRAP, &request);
                let said = match reply.status {
                    200 => format!("{} {:?}", reply.json()["CSE"], reply.warnings),
                    400 => reply.text,
                    other => panic!("{other}"),
                };
                prop_assert!(!said.is_empty() && !said.contains(MARK), "{}", said);
                Ok(())
            },
        );
        run.unwrap();
    }
    assert_eq!(service.log().lines().count(), 2, "{}", service.log());
}
