//! A session's commands, which start in wasm.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rung_tiers::TierName::{Vm, Wasm};
use rung_tiers::agent::{Command, tmp};
use rung_tiers::file::Kind;
use rung_tiers::{Ending, Timestamp};

use super::{Bench, command, finish, job, run, seen, start, tiers};
use crate::{
    CommandEvent, CommandOptions, Follower, Following, Interrupter, Means, Paused, RestoreScope,
    SessionHandle, Status, TierName, When,
};

fn bench() -> Bench {
    let bench = Bench::new();
    bench.world.has_shell.store(true, SeqCst);
    bench
}

fn words(code: &str) -> Command {
    Command { words: vec![code.into()], ..Command::default() }
}

/// Runs a command to its end, and returns its tier and its output.
async fn placed(session: &SessionHandle, code: &str) -> (TierName, String) {
    let follower = start(session, code).await;
    (follower.tier(), finish(follower).await)
}

/// Starts a command whose caller waits for its end, in a task.
fn collect(
    session: &SessionHandle,
    command: Command,
    hang_up: &Interrupter,
) -> impl Future<Output = Follower> + use<> {
    let session = session.clone();
    let hang_up = Some(hang_up.listen());
    let options =
        CommandOptions { following: Following::AtEnd, hang_up, ..CommandOptions::default() };
    let task = tokio::spawn(async move { session.start_with(command, options).await.unwrap() });
    async { task.await.unwrap() }
}

#[tokio::test]
async fn a_command_that_stays_starts_no_vm_and_can_be_listed_and_followed() {
    let bench = bench();
    let session = bench.session();
    session.files().write("log", b"a").await.unwrap();
    let follower = start(&session, "append log b; cat log").await;
    let pid = follower.pid();
    assert_eq!((follower.tier(), follower.escalation()), (Wasm, None));
    assert_eq!(finish(follower).await, "ab\n");
    assert_eq!(finish(session.follow(pid, Some(1)).await.unwrap()).await, "b\n");
    let listed = session.commands().await.unwrap();
    assert!(listed.iter().map(|it| (it.pid, &it.ending)).eq([(pid, &Some(Ending::Code(0)))]));
    assert!(session.signal(pid, 9).await.is_err());
    assert!(!session.has_vm());
}

#[tokio::test]
async fn a_command_that_climbs_has_its_effects_once_and_the_next_comes_back() {
    let bench = bench();
    let session = bench.session();
    run(&session, "python", "set x 1").await;
    let follower = start(&session, "append log a; clock; need; cat log").await;
    assert_eq!((follower.tier(), follower.escalation().unwrap().when), (Vm, When::During));
    assert_eq!(finish(follower).await, "vm\na\n");
    assert_eq!(placed(&session, "append log b; cat log").await, (Wasm, "ab\n".into()));
    assert_eq!(placed(&session, "need; cat log").await, (Vm, "ab\n".into()));
    assert_eq!(tiers(&session), [("python".into(), Wasm)]);
}

#[tokio::test]
async fn a_command_that_starts_over_in_wasm_is_heard_once() {
    let bench = bench();
    bench.world.has_upgrade.store(true, SeqCst);
    let session = bench.session();
    let code = "say a; append log a; upgrade; cat log";
    assert_eq!(placed(&session, code).await, (Wasm, "a\na\n".into()));
}

#[tokio::test]
async fn a_command_that_waits_climbs_for_its_caller_and_others_follow_it() {
    let bench = bench();
    let session = bench.session();
    let waiting = start(&session, "append log a; poll stop; cat log").await;
    assert_eq!(waiting.tier(), Vm);
    assert_eq!(placed(&session, "append stop 1").await.0, Vm);
    assert_eq!(finish(waiting).await, "a\n");
    assert_eq!(placed(&session, "cat stop").await, (Wasm, "1\n".into()));
}

#[tokio::test]
async fn a_command_that_climbs_for_its_caller_has_all_its_time() {
    let bench = bench();
    let timeout = Some(Duration::from_secs(100));
    let waiting = Command { timeout, ..words("linux raise climbed; await climbed") };
    finish(bench.session().start(waiting).await.unwrap()).await;
    assert_eq!(*bench.world.last_timeout.lock(), timeout);
}

#[tokio::test]
async fn a_collected_command_makes_way_for_whatever_needs_the_session() {
    for other in ["upload", "download", "command", "cell", "list", "fork", "restart"] {
        let bench = bench();
        let session = bench.session();
        let code = "append log a; raise begun; linux raise climbed; await climbed; cat log";
        let waiting = collect(&session, words(code), &Interrupter::default());
        bench.world.wait_for("begun").await;
        match other {
            "upload" => drop(session.files().write("/tmp/new", b"").await),
            "download" => drop(session.files().stat("log").await),
            "command" => drop(command(&session, "append other b").await),
            "cell" => drop(run(&session, "python", "").await),
            "list" => drop(session.commands().await.unwrap()),
            "fork" => session.wait_for_rest().await,
            _ => session.restart().await.unwrap(),
        }
        let follower = waiting.await;
        assert_eq!((follower.tier(), &*finish(follower).await), (Vm, "a\n"), "{other}");
    }
}

#[tokio::test]
async fn a_command_that_is_killed_or_out_of_time_in_wasm_keeps_what_it_did() {
    for (timeout, ending) in
        [(None, Ending::Signal(9)), (Some(Duration::from_millis(500)), Ending::Stopped)]
    {
        let bench = bench();
        let session = bench.session();
        let hang_up = Interrupter::default();
        let waiting = Command { timeout, ..words("append log a; raise begun; await never") };
        let waiting = collect(&session, waiting, &hang_up);
        bench.world.wait_for("begun").await;
        if timeout.is_none() {
            hang_up.interrupt();
        }
        assert_eq!(waiting.await.next().await.unwrap(), CommandEvent::Exited(ending));
        assert_eq!(placed(&session, "cat log").await, (Wasm, "a\n".into()));
        assert!(!session.has_vm());
    }
}

#[tokio::test]
async fn a_pinned_session_runs_what_it_can_and_undoes_the_rest() {
    let bench = bench();
    let mut job = job("");
    job.tier = Some(Wasm);
    let session = bench.session_of(job);
    for code in ["append log a; need", "append log a; await never"] {
        let refusal = session.start(words(code)).await.err().unwrap();
        assert_eq!(refusal.status, Status::Unsupported);
    }
    assert_eq!(placed(&session, "cat log").await, (Wasm, "-\n".into()));
}

#[tokio::test]
async fn a_command_does_not_wait_for_a_cell_once_there_is_a_vm() {
    let bench = bench();
    let session = bench.session();
    command(&session, "need").await;
    let cell = run(&session, "python", "raise begun; await go");
    bench.world.wait_for("begun").await;
    assert_eq!(placed(&session, "raise go").await.0, Vm);
    assert_eq!(seen(&cell.await).0, Wasm);
}

#[tokio::test]
async fn a_replay_finds_what_commands_wrote_in_wasm() {
    let bench = bench();
    let session = bench.session();
    run(&session, "python", "set opaque 1").await;
    command(&session, "append input a; append /tmp/input b").await;
    session.files().write("/tmp/uploaded", b"").await.unwrap();
    let outcome = run(&session, "python", "poll input; poll /tmp/input; poll /tmp/uploaded").await;
    assert_eq!(outcome.files.len(), 1);
    let outcome = run(&session, "python", "need").await;
    assert_eq!(outcome.moved.map(|moved| (moved.by, moved.whole)), Some((Means::Replay, true)));
}

fn tmp_file(path: &str, contents: &str) -> tmp::Entry {
    tmp::Entry {
        path: path.into(),
        kind: Kind::File,
        mode: 0o644,
        modified: Timestamp(1),
        version: None,
        contents: Some(contents.into()),
    }
}

#[tokio::test]
async fn a_command_in_wasm_sees_the_vms_tmp_and_the_vm_sees_its_changes() {
    let bench = bench();
    let session = bench.session();
    command(&session, "append /tmp/old a; append /tmp/kept a").await;
    command(&session, "need").await;
    *bench.world.vm_tmp.lock() = vec![tmp_file("kept", "b"), tmp_file("new", "c")];
    let code = "cat /tmp/old; cat /tmp/kept; append /tmp/new d; cat /tmp/new";
    assert_eq!(placed(&session, code).await, (Wasm, "-\nb\ncd\n".into()));
    let in_vm = bench.world.vm_tmp.lock().clone().into_iter();
    assert!(in_vm.map(|entry| entry.contents.unwrap()).eq(["b", "cd"].map(Vec::from)));
}

#[tokio::test]
async fn a_tmp_that_makes_no_sense_stays_in_the_vm() {
    let unsent = tmp::Entry { contents: None, ..tmp_file("a", "") };
    for entry in [tmp_file("../a", ""), tmp_file("no/folder", ""), tmp_file("", ""), unsent] {
        let bench = bench();
        let session = bench.session();
        command(&session, "need").await;
        *bench.world.vm_tmp.lock() = vec![entry];
        assert_eq!(placed(&session, "cat /tmp/a").await.0, Vm);
    }
}

#[tokio::test]
async fn a_fork_and_a_resumed_session_remember_the_commands_that_ended_in_wasm() {
    let bench = bench();
    let session = bench.session();
    let pid = start(&session, "say a").await.pid();
    let fork = session.fork(vec![|_: &mut _| ()]).await.unwrap().remove(0);
    session.pause(bench.slot("paused"), String::new()).await.unwrap();
    let paused = Paused::open(&bench.data(), "paused").unwrap();
    let input = Box::pin(tokio::io::empty());
    let resumed = bench.scheduler.resume(paused, job(""), input, RestoreScope::Whole).await;
    for copy in [fork, SessionHandle::new(resumed.unwrap())] {
        assert_eq!(finish(copy.follow(pid, Some(0)).await.unwrap()).await, "a\n");
        assert_ne!(start(&copy, "").await.pid(), pid);
    }
}
