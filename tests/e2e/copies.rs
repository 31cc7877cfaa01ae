//! Snapshots, and sessions that are forked, paused and resumed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use libtest_mimic::Trial;
use rung_scheduler::{Cell, Job, Scheduler, Script, Session, TierName, Work};
use serde_json::{Value, json};

use crate::rung::{AMPLE_TIME, Run, assert_includes, assert_says, data, json, rung, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("copies::":
        forks_of_a_wasm_session_diverge,
        a_paused_wasm_session_needs_no_cache_and_can_still_climb,
        a_paused_vm_session_goes_on_with_its_processes_or_its_files_alone,
        a_damaged_session_is_refused_and_left_as_it_is,
        a_damaged_snapshot_is_made_again,
        a_pooled_vm_serves_one_job,
    )
}

pub fn vm_trials() -> Vec<Trial> {
    crate::trials!("vm::copies::":
        forks_of_a_vm_session_diverge,
        a_restored_vm_has_the_time_and_its_own_entropy,
    )
}

pub fn with_scheduler(test: impl AsyncFnOnce(&Scheduler)) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let scheduler = Scheduler::from_env().unwrap();
        test(&scheduler).await;
        scheduler.shut_down().await;
    });
}

pub fn job(tier: TierName, code: &str) -> Job {
    let mut job = Job::new(Work::Python(Script::inline(code)));
    job.tier = Some(tier);
    job.policy.timeout = Some(std::time::Duration::from_secs(300));
    job
}

async fn prints(session: &mut Session, code: &str) -> String {
    let outcome = session.run(&Cell::new(code), &mut drop).await;
    assert_eq!(outcome.error, None);
    text(&outcome.stdout)
}

fn forks_diverge(tier: TierName, count: usize) {
    with_scheduler(async |scheduler| {
        scheduler.keep_warm(0);
        let mut first = scheduler.session(job(tier, ""), Box::pin(tokio::io::empty())).unwrap();
        let start = "import os, random\nrandom.seed(1)\nsteps = iter(range(9))\nnext(steps)\n\
                     files = [open(at + '/log', 'w+', 1) for at in ('.', '/tmp')]\n\
                     for file in files: file.write('first\\n')";
        prints(&mut first, start).await;
        let mut forks = first.fork(count).await.unwrap();
        let mut drawn = BTreeSet::new();
        for (number, fork) in forks.iter_mut().enumerate() {
            let code = format!(
                "own = {number}\nfor file in files: print(own, file=file)\n\
                 print(random.random(), os.urandom(8).hex())"
            );
            drawn.extend(prints(fork, &code).await.split(' ').map(String::from));
        }
        assert_eq!(drawn.len(), 2 * count);

        let show =
            "print(globals().get('own'), next(steps), *(open(it.name).read() for it in files))";
        for (number, fork) in forks.iter_mut().enumerate() {
            let log = format!("first\n{number}\n");
            assert_eq!(prints(fork, show).await, format!("{number} 1 {log} {log}\n"));
        }
        assert_eq!(prints(&mut first, show).await, "None 1 first\n first\n\n");
        assert_eq!(prints(&mut first, "print(random.random())").await, "0.13436424411240122\n");
    });
}

fn forks_of_a_wasm_session_diverge() {
    forks_diverge(TierName::Wasm, 20);
}

fn forks_of_a_vm_session_diverge() {
    // The lab emulates each machine twice over.
    forks_diverge(TierName::Vm, if rung_tests::lab::inside() { 2 } else { 20 });
}

fn a_restored_vm_has_the_time_and_its_own_entropy() {
    let code = "import os, time; print(int(time.time()), os.urandom(8).hex())";
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let [first, second] = [(); 2].map(|()| {
        let before = now();
        let output = rung(["run", "--json", "--tier", "vm", AMPLE_TIME, "-c", code]).run();
        // rung would say if it had booted instead.
        assert_eq!(text(&output.stderr), "");
        let printed = json(&output)["stdout"].as_str().unwrap().to_owned();
        let (time, entropy) = printed.split_once(' ').unwrap();
        assert!((before - 1..=now()).contains(&time.parse().unwrap()), "{time} after {before}");
        entropy.to_owned()
    });
    assert_ne!(first, second);
}

fn a_pooled_vm_serves_one_job() {
    with_scheduler(async |scheduler| {
        let job = job(TierName::Vm, "import os; print(os.listdir('/tmp')); open('/tmp/used', 'w')");
        for _ in 0..3 {
            assert_eq!(text(&scheduler.run(&job).await.outcome.stdout), "[]\n");
        }
    });
}

fn cell(session: &str, options: &str, code: &str) -> std::process::Command {
    let mut command = rung(["run", "--json", "--session", session, "-c", code]);
    command.args(options.split_whitespace());
    command
}

fn value(session: &str, code: &str) -> Value {
    let result = json(&cell(session, "", code).run());
    assert_includes(&result, &json!({"status": "ok"}));
    result["value"].clone()
}

fn a_paused_wasm_session_needs_no_cache_and_can_still_climb() {
    let start =
        "import random; random.seed(1); rows = (row for row in open('scores.csv')); next(rows)";
    let file = format!("--file {}/fixtures/scores.csv", crate::rung::TESTS);
    assert_includes(
        &json(&cell("w", &file, start).run()),
        &json!({"status": "ok", "tier": "wasm"}),
    );
    assert_says(&rung(["session", "fork", "w", "w1", "w2"]).run(), 0, &[]);
    assert_says(&rung(["session", "fork", "w", "w1"]).run(), 125, &["named w1 already"]);
    let other = json(&cell("w", "--memory 1G", "1").run());
    assert_includes(&other, &json!({"status": "denied", "hint": "it keeps its own…"}));

    assert_eq!(value("w", "random.random()"), "0.13436424411240122");
    assert_ne!(value("w1", "random.random()"), value("w2", "random.random()"));
    let home = tempfile::tempdir().unwrap();
    let elsewhere = json(&cell("w1", &file, "len(list(rows))").env("RUNG_HOME", home.path()).run());
    assert_includes(&elsewhere, &json!({"value": "2", "tier": "wasm"}));

    let climbed = json(&cell("w2", "", "import socket; len(list(rows))").run());
    assert_includes(&climbed, &json!({"value": "2", "tier": "vm", "moved": {"by": "replay"}}));
    assert_says(&rung(["session", "remove", "w", "w1", "w2"]).run(), 0, &[]);
    assert!(!text(&rung(["session", "list"]).run().stdout).contains("w1"));
}

fn a_paused_vm_session_goes_on_with_its_processes_or_its_files_alone() {
    let start = "import subprocess as s\ncat = s.Popen('cat', stdin=s.PIPE, stdout=s.PIPE, bufsize=0)\n\
                 for at in '.', '/tmp': print(at, file=open(at + '/kept', 'w'), flush=True)\ninput()";
    let folder = tempfile::tempdir().unwrap();
    let mount = format!("--mount {}:/data", folder.path().display());
    let note = folder.path().join("a");
    fs::write(&note, "old").unwrap();
    let first = json(&cell("v", &mount, start).run_with_input(b"one\n"));
    assert_includes(&first, &json!({"value": "'one'", "tier": "vm"}));
    let home = tempfile::tempdir().unwrap();
    let echo = "cat.stdin.write(input().encode()); cat.stdout.read(3)";
    let second = json(&cell("v", "", echo).env("RUNG_HOME", home.path()).run_with_input(b"two\n"));
    assert_includes(&second, &json!({"value": "b'two'"}));

    let read = "[open('/data/' + name).read() for name in sorted(s.os.listdir('/data'))]";
    assert_eq!(value("v", read), "['old']");
    fs::write(&note, "edited").unwrap();
    fs::write(note.with_file_name("b"), "new").unwrap();
    assert_eq!(value("v", read), "['edited', 'new']");

    let look = "'cat' in globals(), open('kept').read(), open('/tmp/kept').read()";
    let restarted = json(&cell("v", "--restart", look).run());
    assert_includes(&restarted, &json!({"value": "(False, '.\\n', '/tmp\\n')"}));
}

fn spoil(path: &Path) -> Vec<u8> {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let mut byte = [0];
    let middle = file.metadata().unwrap().len() / 2;
    file.read_exact_at(&mut byte, middle).unwrap();
    file.write_all_at(&[!byte[0]], middle).unwrap();
    fs::read(path.with_file_name("seal")).unwrap()
}

fn a_damaged_session_is_refused_and_left_as_it_is() {
    value("d", "x = 7");
    for name in ["interpreter", "files", "seal"] {
        let path = data().join("sessions/d").join(name);
        let seal = spoil(&path);
        let output = rung(["run", "--session", "d", "-c", "x"]).run();
        assert_says(&output, 125, &["is damaged", &format!("`{name}`"), "left as it is"]);
        assert_eq!(fs::read(path.with_file_name("seal")).unwrap(), seal);
        spoil(&path);
    }
    assert_eq!(value("d", "x"), "7");
}

fn a_damaged_snapshot_is_made_again() {
    // A cache of its own, with the image and nothing else.
    let home = tempfile::tempdir().unwrap();
    let store = rung_store::Store::from_env().unwrap();
    let entries = home.path().join("entries");
    std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
        .create(&entries)
        .unwrap();
    for name in rung_image::Image::entries(&store).unwrap() {
        std::os::unix::fs::symlink(store.entry_path(&name), entries.join(name)).unwrap();
    }
    let run = |words: &[&str]| rung(words).env("RUNG_HOME", home.path()).run();
    let job = || {
        let output = run(&["run", "--json", "--tier", "vm", "-c", "1"]);
        assert_eq!((text(&output.stderr), &json(&output)["value"]), (String::new(), &json!("1")));
    };
    job();
    let listed = json(&run(&["cache", "--json"]));
    let snapshot =
        listed["entries"].as_array().unwrap().iter().find(|entry| entry["kind"] == "snapshot");
    let name = &snapshot.unwrap()["name"];
    let memory = entries.join(name.as_str().unwrap()).join("memory");
    let seal = spoil(&memory);
    job();
    assert_ne!(fs::read(memory.with_file_name("seal")).unwrap(), seal);

    assert_includes(&json(&run(&["cache", "prune", "--json"])), &json!({"removed": []}));
    assert_includes(
        &json(&run(&["cache", "prune", "--all", "--json"])),
        &json!({"removed": [name]}),
    );
}
