use crate::support::{Project, data, read_json};

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn each_reported_kind_of_failure_is_recognised() {
    let reported = read_json(data("failures.json"));
    let kinds = reported["failures"].as_array().unwrap();
    assert_eq!(kinds.len(), 30);
    let project = Project::empty();
    for kind in kinds {
        let example = kind["example"].as_str().unwrap();
        project.write(
            "log",
            format!(
                "2026-01-05T11:05:00.0000000Z \x1b[1;31m{example}\x1b[0m\n\
                 2026-01-05T11:05:01.0000000Z ##[error]Bash exited with code '1'.\n"
            ),
        );
        let found = project.json("triage log");
        assert_eq!(found["signature"], kind["id"], "{example}");
        assert_eq!(found["retry"], kind["retry"], "{example}");
    }
}
