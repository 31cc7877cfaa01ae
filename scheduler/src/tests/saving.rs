//! Pausing, forking and handing over a session that has several contexts.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rung_tiers::TierName::{Vm, Wasm};

use super::{Bench, cell, command, job, run, seen, tiers};
use crate::{
    Cell, JobSettings, LinuxPlacement, Outcome, Paused, Placed, RestoreScope, SessionHandle, Status,
};

/// Returns a session with two contexts in wasm and one in the VM.
async fn busy_session(bench: &Bench) -> SessionHandle {
    let session = bench.session();
    run(&session, "python", "set x 1; append log a").await;
    run(&session, "second", "set x 2").await;
    run(&session, "third", "need; set x 3").await;
    session
}

async fn assert_is_whole(session: &SessionHandle) {
    for (context, tier, printed) in
        [("python", Wasm, "1\na\n"), ("second", Wasm, "2\na\n"), ("third", Vm, "3\na\n")]
    {
        let outcome = run(session, context, "get x; cat log").await;
        assert_eq!((seen(&outcome), outcome.restarted), ((tier, printed), false), "{context}");
    }
}

async fn resume(bench: &Bench, paused: Paused, scope: RestoreScope) -> SessionHandle {
    let input = Box::pin(tokio::io::empty());
    SessionHandle::new(bench.scheduler.resume(paused, job(""), input, scope).await.unwrap())
}

async fn pause(bench: &Bench, session: &SessionHandle) -> Paused {
    session.pause(bench.slot("name"), "label".into()).await.unwrap();
    assert!(session.has_ended());
    Paused::open(&bench.data(), "name").unwrap()
}

#[tokio::test]
async fn a_pause_keeps_every_context_where_it_was() {
    let bench = Bench::new();
    let paused = pause(&bench, &busy_session(&bench).await).await;
    assert_eq!(Paused::read_metadata(&bench.data(), "name").unwrap(), ("label".into(), Vm));
    let resumed = resume(&bench, paused, RestoreScope::Whole).await;
    assert_is_whole(&resumed).await;
    assert_eq!(seen(&run(&resumed, "second", "need; get x").await), (Vm, "2\n"));
    assert_eq!(seen(&run(&resumed, "new", "").await).0, Wasm);
}

#[tokio::test]
async fn a_session_that_is_resumed_with_its_files_alone_has_no_variables() {
    let bench = Bench::new();
    let paused = pause(&bench, &busy_session(&bench).await).await;
    let without_memory = resume(&bench, paused, RestoreScope::Files).await;

    let session = busy_session(&bench).await;
    session.pause_workspace(bench.slot("files"), String::new()).await.unwrap();
    let paused = Paused::open(&bench.data(), "files").unwrap();
    let without_sandboxes = resume(&bench, paused, RestoreScope::Whole).await;
    assert!(!without_sandboxes.has_vm());

    for session in [without_memory, without_sandboxes] {
        for context in ["python", "second", "third"] {
            assert_eq!(seen(&run(&session, context, "get x; cat log").await).1, "-\na\n");
        }
    }
}

#[tokio::test]
async fn a_fork_has_every_context_and_files_of_its_own() {
    let bench = Bench::new();
    let session = busy_session(&bench).await;
    let forks = session.fork(vec![|_: &mut JobSettings| {}; 2]).await.unwrap();
    assert_is_whole(&forks[0]).await;
    run(&forks[0], "python", "set x 4; append log b").await;
    run(&forks[0], "third", "set x 4").await;
    assert_is_whole(&forks[1]).await;
    assert_is_whole(&session).await;
}

#[tokio::test]
async fn a_failed_pause_stores_nothing_and_loses_nothing() {
    let bench = Bench::new();
    let session = busy_session(&bench).await;
    bench.world.vm_fails_to_save.store(true, SeqCst);
    let error = session.pause(bench.slot("name"), String::new()).await.unwrap_err();
    assert_eq!(error.message, "the disk is full");
    assert!(!session.has_ended() && !bench.slot("name").is_taken());
    assert_is_whole(&session).await;
    assert_eq!(command(&session, "cat log").await, "a\n");
}

#[tokio::test]
async fn a_halt_ends_running_cells_and_refuses_those_that_wait() {
    let bench = Bench::new();
    let session = busy_session(&bench).await;
    let running = run(&session, "third", "raise begun; await never");
    let waiting = run(&session, "third", "say too-late");
    bench.world.wait_for("begun").await;
    session.halt(Duration::ZERO).await;
    assert!(running.await.restarted && session.take_lost_variables());
    assert!(waiting.await.status == Status::Denied && !session.take_lost_sandbox());
    assert_eq!(seen(&run(&session, "python", "get x").await), (Wasm, "1\n"));
}

#[tokio::test]
async fn a_hand_over_takes_every_context_and_moves_only_one() {
    let here = Bench::new();
    here.scheduler.set_linux_placement(LinuxPlacement::Remote);
    let session = here.session();
    run(&session, "python", "set x 1").await;
    run(&session, "second", "set x 2").await;
    let climbing = cell("second", "clock; append log a; need; get x; cat log");
    let Placed::HandedOver(handover) = session.run(climbing.clone(), drop).await else {
        panic!("it ran here");
    };
    assert!(matches!(session.run(cell("python", ""), drop).await, Placed::HandedOver(_)));
    session.cancel_handover().await;
    seen(&run(&session, "python", "").await);

    let there = Bench::new();
    let session = resume(&there, pause(&here, &session).await, RestoreScope::Whole).await;
    let continued = Cell { continuation: handover.continuation.map(Arc::new), ..climbing };
    let outcome = session.run(continued, drop).await.into_result().unwrap();
    assert_eq!(seen(&outcome), (Vm, "wasm\n2\na\n"));
    assert_eq!(tiers(&session), [("python".into(), Wasm), ("second".into(), Vm)]);
}

/// Queues a cell that outlasts saves, as E2B's do.
fn run_through_saves(
    session: &SessionHandle,
    context: &str,
    code: &str,
) -> impl Future<Output = Outcome> + use<> {
    let placed = session.run(Cell { outlasts_saves: true, ..cell(context, code) }, drop);
    async { placed.await.into_result().unwrap() }
}

#[tokio::test]
async fn cells_that_outlast_saves_go_on_through_a_fork_and_hold_up_no_pause() {
    let bench = Bench::new();
    let session = busy_session(&bench).await;
    let in_vm = run_through_saves(&session, "third", "say a; raise in-vm; await go; say b");
    let queued = run_through_saves(&session, "third", "say c");
    bench.world.wait_for("in-vm").await;
    let in_wasm = run_through_saves(&session, "second", "get x; await go; say d");
    let forks = session.fork(vec![|_: &mut JobSettings| {}]).await.unwrap();
    let outcome = run(&forks[0], "third", "get x").await;
    assert_eq!((seen(&outcome), outcome.restarted), ((Vm, "3\n"), false));

    bench.world.raise("go");
    assert_eq!(seen(&in_vm.await), (Vm, "a\nb\n"));
    assert_eq!(seen(&queued.await), (Vm, "c\n"));
    assert_eq!(seen(&in_wasm.await), (Vm, "2\nd\n"));

    let endless = run_through_saves(&session, "third", "set x 4; raise again; await never");
    bench.world.wait_for("again").await;
    let paused = pause(&bench, &session).await;
    assert_eq!(endless.await.status, Status::Failed);
    let resumed = resume(&bench, paused, RestoreScope::Whole).await;
    assert_eq!(seen(&run(&resumed, "third", "get x").await), (Vm, "4\n"));
}

#[tokio::test]
async fn a_cell_is_detached_in_a_context_that_was_resumed_before_its_first_cell() {
    let bench = Bench::new();
    let mut pinned = job("");
    pinned.tier = Some(Vm);
    let session = bench.session_of(pinned);
    run(&session, "other", "append log a").await;
    let resumed = resume(&bench, pause(&bench, &session).await, RestoreScope::Files).await;

    let running = run_through_saves(&resumed, "python", "raise begun; await go; cat log");
    bench.world.wait_for("begun").await;
    let forking = resumed.fork(vec![|_: &mut JobSettings| {}]);
    let forked = tokio::time::timeout(Duration::from_secs(60), forking).await;
    assert_eq!(forked.expect("the fork waits for the cell").unwrap().len(), 1);
    bench.world.raise("go");
    assert_eq!(seen(&running.await), (Vm, "a\n"));
}

#[tokio::test]
async fn a_pause_waits_for_a_cell_that_cannot_be_detached() {
    let bench = Bench::new();
    bench.world.agent_is_old.store(true, SeqCst);
    bench.world.cells_compute.store(true, SeqCst);
    let session = bench.session();
    run(&session, "python", "need").await;
    let running = run_through_saves(&session, "python", "await measured-7; say done");
    pause(&bench, &session).await;
    assert_eq!(seen(&running.await), (Vm, "done\n"));
}
