//! Notebook syntax and displays: `tests/notebooks`.

use std::fs;
use std::process::Command;
use std::time::Duration;

use libtest_mimic::Trial;
use rung_scheduler::{ByteSize, Cell, Status, TierName};
use serde_json::{Value, json};

use crate::cases;
use crate::copies::{job, with_scheduler};
use crate::rung::{AMPLE_TIME, BINARY, Run, TESTS, assert_includes, json, rung, text};

/// The fewest of the compared cells that must run in wasm.
const IN_WASM: usize = 130;

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("notebooks::":
        cells_give_what_ipykernel_gives,
        a_session_with_ipython_is_paused_and_climbs,
        forks_have_a_shell_each,
        a_killed_cell_keeps_what_it_displayed_in_wasm,
        a_killed_cell_keeps_what_it_displayed_in_linux,
    );
    // They are written as the scripts of `tests/cases` are.
    for entry in fs::read_dir(format!("{TESTS}/notebooks/cases")).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("notebooks::{}", path.file_stem().unwrap().display());
        let place = json!({"tier": "process"});
        trials.push(crate::trial(name, move || cases::check(&path, "auto", &place)));
    }
    trials
}

fn cells_give_what_ipykernel_gives() {
    let mut compare = Command::new("python3");
    compare.arg(format!("{TESTS}/notebooks/compare.py")).arg(BINARY);
    let output = compare.env("RUNG_DATA", crate::rung::data()).output().unwrap();
    let report = text(&output.stdout);
    assert!(output.status.success(), "{report}{}", text(&output.stderr));
    let in_wasm = report.trim_end().strip_suffix(" in wasm").unwrap().rsplit(' ').next().unwrap();
    assert!(in_wasm.parse::<usize>().unwrap() >= IN_WASM, "{report}");
}

fn a_session_with_ipython_is_paused_and_climbs() {
    // Each of these resumes the session, and pauses it again.
    let cell = |code: &str| -> Value {
        json(&rung(["run", "--json", AMPLE_TIME, "--session", "ipython", "-c", code]).run())
    };
    cell("6 * 7");
    let define = "get_ipython().register_magic_function(str.upper, magic_name='shout')";
    assert_includes(&cell(define), &json!({"status": "ok", "tier": "wasm"}));
    assert_includes(&cell("%shout a{Out[1]}"), &json!({"value": "'A42'", "tier": "wasm"}));
    let climbed = json!({"stdout": "A42\n", "tier": "vm", "moved": {"whole": true}});
    assert_includes(&cell("!perl -le 'print q({_})'"), &climbed);
    assert_includes(&cell("%shout {In[2][:3]}"), &json!({"value": "'GET'", "tier": "vm"}));
}

fn forks_have_a_shell_each() {
    with_scheduler(async |scheduler| {
        let input = Box::pin(tokio::io::empty());
        let mut first = scheduler.session(job(TierName::Wasm, ""), input).unwrap();
        assert_eq!(first.run(&Cell::new("%env OWN=first"), &mut drop).await.error, None);
        let mut forks = first.fork(2).await.unwrap();
        for (number, fork) in forks.iter_mut().enumerate() {
            fork.run(&Cell::new(format!("%env OWN={number}")), &mut drop).await;
        }
        for (number, fork) in forks.iter_mut().enumerate() {
            let outcome = fork.run(&Cell::new("%history 1-2"), &mut drop).await;
            assert_eq!(text(&outcome.stdout), format!("%env OWN=first\n%env OWN={number}\n"));
        }
    });
}

fn a_killed_cell_keeps_what_it_displayed_in_wasm() {
    check_killed_cells(TierName::Wasm);
}

fn a_killed_cell_keeps_what_it_displayed_in_linux() {
    check_killed_cells(TierName::Process);
}

fn check_killed_cells(tier: TierName) {
    let functions = fs::read(format!("{TESTS}/notebooks/killed.py")).unwrap();
    with_scheduler(async |scheduler| {
        let mut job = job(tier, "");
        job.wants_outputs = true;
        job.policy.max_output = ByteSize(100 << 10);
        let mut session = scheduler.session(job, Box::pin(tokio::io::empty())).unwrap();
        for (code, status, shown) in [
            ("show_some(); outlast_the_time()", Status::Timeout, &["'new'", "'last'"][..]),
            ("show_some(); crash()", Status::Error, &["'new'", "'last'"]),
            ("show_progress(); crash()", Status::Error, &["'done'"]),
            ("show_some(); clear_output(wait=True); crash()", Status::Error, &["'new'", "'last'"]),
            ("show_some(); clear_output(wait=True); print(); crash()", Status::Error, &[]),
        ] {
            assert_eq!(session.run(&Cell::new(&functions[..]), &mut drop).await.error, None);
            let mut cell = Cell::new(code);
            cell.timeout = (status == Status::Timeout).then_some(Duration::from_secs(3));
            let outcome = session.run(&cell, &mut drop).await;
            let texts: Vec<_> = outcome.outputs.iter().map(|it| it["text/plain"].clone()).collect();
            assert_eq!(texts, shown, "{code}");
            assert_eq!(outcome.status, status, "{code}");
            assert!(outcome.restarted && !outcome.truncated, "{code}");
        }
    });
}
