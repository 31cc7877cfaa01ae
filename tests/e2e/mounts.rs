//! `--mount`, and granted modules.

mod git;
mod live;
mod usual_tools;

use std::fs;

use libtest_mimic::Trial;
use serde_json::json;

use self::git::a_jobs_commits_arrive_without_its_hooks_and_keep_hidden_files;
use crate::rung::{AMPLE_TIME, Run, TESTS, assert_includes, assert_says, json, rung, text};

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("mounts::":
        mounts_work_in_wasm,
        a_mount_can_be_the_working_directory,
        a_granted_module_hides_a_standard_one,
        the_example_projects_tests_leave_its_folder_alone,
        a_jobs_commits_arrive_without_its_hooks_and_keep_hidden_files,
    );
    trials.extend(["wasm", "process", "gvisor"].into_iter().flat_map(trials_on));
    trials.extend(paused_trials_on("wasm"));
    trials.extend(["wasm", "process"].map(logged_database_trial));
    trials.extend(usual_tools::trials());
    trials
}

pub fn vm_trials() -> Vec<Trial> {
    let mut trials = crate::trials!("vm::mounts::": a_climb_changes_a_mount_once);
    trials.extend(trials_on("vm"));
    trials.extend(paused_trials_on("vm"));
    trials.push(logged_database_trial("vm"));
    trials.extend(usual_tools::vm_trials());
    trials
}

fn logged_database_trial(tier: &'static str) -> Trial {
    let name = format!("{tier}::mounts::a_logged_database_never_answers_from_an_old_cache");
    crate::trial(name, move || live::a_logged_database_never_answers_from_an_old_cache(tier))
}

fn trials_on(tier: &'static str) -> [Trial; 2] {
    let trial = |name: &str, test: fn(&str)| {
        crate::trial(format!("{tier}::mounts::{name}"), move || test(tier))
    };
    [
        trial(
            "each_piece_of_work_sees_the_hosts_edits",
            live::each_piece_of_work_sees_the_hosts_edits,
        ),
        trial("renames_are_atomic_and_listings_end", renames_are_atomic_and_listings_end),
    ]
}

fn paused_trials_on(tier: &'static str) -> [Trial; 2] {
    let trial = |name: &str, test: fn(&str)| {
        crate::trial(format!("{tier}::mounts::{name}"), move || test(tier))
    };
    [
        trial("held_files_hide_no_edit_after_a_pause", live::held_files_hide_no_edit_after_a_pause),
        trial("held_databases_follow_the_host", live::held_databases_follow_the_host),
    ]
}

fn renames_are_atomic_and_listings_end(tier: &str) {
    let mut code = include_str!("mounts/rename_listed.py").to_owned();
    let mut expected = "3 3\n140 140\n".to_owned();
    // Wasm has only one process.
    if tier != "wasm" {
        code += include_str!("mounts/replace.py");
        expected += "{'whole'}\n";
    }
    let output = rung(["run", AMPLE_TIME, "--tier", tier, "-c", &code]).run();
    assert_says(&output, 0, &[]);
    assert_eq!(text(&output.stdout), expected);
}

fn use_mounts(climb: &str, tier: &str) {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for name in ["r:o/note", "rw/log", "rw/old", "rw/tree/a/b", "rw/file"] {
        fs::create_dir_all(at(name).parent().unwrap()).unwrap();
        fs::write(at(name), "read").unwrap();
    }
    let mut command = rung([
        "run",
        "--json",
        AMPLE_TIME,
        "--env",
        climb,
        &format!("{TESTS}/fixtures/use_mounts.py"),
    ]);
    for mount in ["r:o:/mnt/my data", "r:o:/workspace/deep/inner:ro", "rw:/shared/:rw"] {
        command.args(["--mount", mount]);
    }
    let expected = json!({"status": "ok", "tier": tier, "files": [{"path": "made"}]});
    assert_includes(&json(&command.current_dir(&folder).run()), &expected);
    for (path, contents) in [
        ("r:o/note", "read"),
        ("rw/log", "read+once"),
        ("rw/renamed", "read"),
        ("rw/tree", "a file now"),
        ("rw/file/inside", "new"),
    ] {
        assert_eq!(fs::read_to_string(at(path)).unwrap(), contents);
    }
    assert_eq!(["r:o", "rw"].map(|name| fs::read_dir(at(name)).unwrap().count()), [1, 4]);
}

fn mounts_work_in_wasm() {
    use_mounts("CLIMB=", "wasm");
}

fn a_climb_changes_a_mount_once() {
    use_mounts("CLIMB=1", "vm");
}

fn a_mount_can_be_the_working_directory() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job.py"), "open('made', 'w')").unwrap();
    for (mount, status) in [(".:/workspace", "error"), (".:/workspace:rw", "ok")] {
        let output = rung(["run", "--json", "--mount", mount, "job.py"]).current_dir(&folder).run();
        assert_includes(&json(&output), &json!({"status": status}));
        assert_eq!(folder.path().join("made").exists(), status == "ok");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

fn the_example_projects_tests_leave_its_folder_alone() {
    let project = format!("{TESTS}/../examples/project");
    let output = rung(["run", "--dir", &project, &format!("{project}/test_notes.py")]).run();
    assert_says(&output, 0, &["Ran 2 tests", "OK"]);
    assert_eq!(fs::read_to_string(project + "/notes.txt").unwrap(), "Descale the kettle.\n");
}

fn a_granted_module_hides_a_standard_one() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("statistics.py"), "mean = 'mine'\nmean").unwrap();
    let run = |arguments: &[&str]| {
        json(&rung(["run", "--json"]).args(arguments).current_dir(&folder).run())
    };
    assert_includes(&run(&["statistics.py"]), &json!({"value": "'mine'", "tier": "wasm"}));
    let code = "import statistics; statistics.mean";
    assert_includes(&run(&["--dir", ".", "-c", code]), &json!({"value": "'mine'"}));
    // Too many to list.
    for number in 0..2000 {
        fs::write(folder.path().join(format!("file {number}")), "").unwrap();
    }
    assert_includes(&run(&["--dir", ".", "-c", code]), &json!({"value": "'mine'"}));
}
