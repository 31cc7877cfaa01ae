//! The copies of a session share no generator. `tests/javascript/copies` has what each one draws from.

use std::fs;

use libtest_mimic::Trial;
use rung_scheduler::{Cell, Script, Session, TierName, Work};

use crate::copies::{job, with_scheduler};
use crate::rung::{TESTS, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("generators::":
        forks_of_python_in_wasm_share_only_seeded_generators,
        forks_of_python_in_a_vm_share_only_seeded_generators,
        forks_of_node_share_no_generator,
    )
}

async fn lines(session: &mut Session, code: &str) -> Vec<String> {
    let outcome = session.run(&Cell::new(code), &mut drop).await;
    assert_eq!(outcome.error, None, "{}", text(&outcome.stderr));
    text(&outcome.stdout).lines().map(String::from).collect()
}

/// Runs `file` and then `more`, forks, and compares the `count` lines that each session draws.
fn check(tier: TierName, work: fn(Script) -> Work, file: &str, more: &str, count: usize) {
    let source = fs::read_to_string(format!("{TESTS}/javascript/copies/{file}")).unwrap();
    with_scheduler(async |scheduler| {
        scheduler.keep_warm(0);
        let mut job = job(tier, "");
        job.work = work(Script::inline(""));
        let mut first = scheduler.session(job, Box::pin(tokio::io::empty())).unwrap();
        lines(&mut first, &format!("{source}\n{more}\ndraw()")).await;
        let mut sessions = first.fork(2).await.unwrap();
        sessions.push(first);
        let mut drawn = Vec::new();
        for session in &mut sessions {
            let own = lines(session, "draw()").await;
            assert_eq!(own.len(), count, "{own:?}");
            drawn.extend(own);
        }
        for line in &drawn {
            let expected = if line.starts_with("shared") { sessions.len() } else { 1 };
            assert_eq!(drawn.iter().filter(|other| *other == line).count(), expected, "{line}");
        }
    });
}

fn forks_of_python_in_wasm_share_only_seeded_generators() {
    check(TierName::Wasm, Work::Python, "generators.py", "", 5);
}

fn forks_of_python_in_a_vm_share_only_seeded_generators() {
    check(TierName::Vm, Work::Python, "generators.py", "add_native()", 10);
}

fn forks_of_node_share_no_generator() {
    check(TierName::Vm, Work::JavaScript, "generators.js", "", 63);
}
