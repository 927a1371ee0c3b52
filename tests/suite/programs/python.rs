//! The unit tests of builtin's Python.

use crate::support::{Outcome, repository};
use std::process::Command;

#[test]
#[ignore = "needs Python"]
fn containerds_databases_are_rewritten_or_left_alone() {
    let mut python = Command::new("python3");
    python.args(["-B", "-m", "unittest", "test_containerd_databases"]);
    python.env("PYTHONPATH", repository("vhdbuilder/linux/same-files"));
    Outcome::of(python.current_dir(repository("tests/python"))).exits(0, &["OK"]);
}
