//! The same answer in either tier.

mod differential;

use std::process::Command;

use libtest_mimic::Trial;
use rung_store::{Silent, Store};
use rung_tests::conformance::Conformance;
use rung_wasm_runtimes::Language;
use serde_json::{Value, json};

use crate::rung::{BINARY, Run, TESTS, json_lines, rung, text};

/// `RUNG_TEST_SEEDS` sets how many generated programs to try.
const SEEDS: u32 = 4;

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("conformance::":
        a_slice_of_cpythons_tests_meets_the_targets,
        wasm_knows_every_package_of_the_vms_image,
    );
    trials.extend(differential::trials());
    let seeds = std::env::var("RUNG_TEST_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    trials.extend((0..seeds).map(|seed| {
        crate::trial(format!("conformance::a_random_climb_changes_nothing::{seed}"), move || {
            a_random_climb_changes_nothing(seed);
        })
    }));
    trials
}

fn a_slice_of_cpythons_tests_meets_the_targets() {
    let records = tempfile::tempdir().unwrap();
    let suite =
        Language::PYTHON.engine(&Store::from_env().unwrap(), &Silent).unwrap().join("suite");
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

fn a_random_climb_changes_nothing(seed: u32) {
    let folder = tempfile::tempdir().unwrap();
    let generator = format!("{TESTS}/fixtures/generate_cells.py");
    let program =
        Command::new("python3").args([generator, seed.to_string()]).output().unwrap().stdout;
    std::fs::write(folder.path().join("program.py"), &program).unwrap();
    let input: String = (0..99).map(|number| format!("line {number}\n")).collect();

    let run = |tier: &str| {
        let mut command =
            rung(["run", "--json", "--cells", "--tier", tier, "--out", tier, "program.py"]);
        let cells = json_lines(&command.current_dir(&folder).run_with_input(input.as_bytes()));
        let fields = ["status", "exit_code", "stdout", "stderr", "value", "error", "files"];
        let seen: Vec<_> =
            cells.iter().map(|cell| json!(fields.map(|field| &cell[field]))).collect();
        (seen, cells)
    };
    let ((alone, _), (climbed, cells)) = (run("vm"), run("auto"));
    let program = text(&program);
    assert_eq!(climbed.len(), program.matches("# %%").count());
    for (index, (alone, climbed)) in alone.iter().zip(&climbed).enumerate() {
        assert_eq!(alone, climbed, "cell {index} of\n{program}");
    }
    let moves: Vec<&Value> =
        cells.iter().map(|cell| &cell["moved"]).filter(|it| !it.is_null()).collect();
    assert!(
        cells[0]["tier"] == "wasm" && moves.len() == 1 && moves[0]["whole"] == true,
        "{moves:?}"
    );
    println!("seed {seed} moved by {}", moves[0]["by"]);

    let difference = Command::new("diff").args(["-r", "vm", "auto"]).current_dir(&folder).output();
    assert_eq!(text(&difference.unwrap().stdout), "", "{program}");
}
