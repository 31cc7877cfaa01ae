//! Tests that wasm and Linux give the same answers.

mod differential;

use libtest_mimic::Trial;
use rung_store::{Silent, Store};
use rung_tests::conformance::Conformance;
use rung_wasm_recipes::Engine;

use crate::rung::{BINARY, Run, TESTS, rung, text};

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("conformance::":
        a_slice_of_cpythons_tests_meets_the_targets,
        wasm_knows_every_package_of_the_vms_image,
    );
    trials.extend(differential::trials());
    trials
}

fn a_slice_of_cpythons_tests_meets_the_targets() {
    let records = tempfile::tempdir().unwrap();
    let suite = Engine::Python.ensure(&Store::from_env().unwrap(), &Silent).unwrap().join("suite");
    let conformance = Conformance { rung: BINARY.into(), suite, records: records.path().into() };
    let tally = conformance.run(&["test_csv"], |_, _| {}).unwrap();
    assert!(tally.meets_the_targets() && tally.cases > 100, "{tally}");
}

fn wasm_knows_every_package_of_the_vms_image() {
    let script = format!("{TESTS}/fixtures/list_packages.py");
    let output = rung(["run", "--tier", "vm", &script]).run();
    let names = text(&output.stdout);
    assert!(names.contains("pandas"), "{output:?}");
    let output =
        rung(["run", "--tier", "wasm", &script, "--"]).args(names.split_whitespace()).run();
    assert_eq!(
        (text(&output.stdout), output.status.code()),
        (String::new(), Some(0)),
        "{output:?}"
    );
}
