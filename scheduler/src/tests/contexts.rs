//! A session's contexts and commands, each placed by itself.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rung_tiers::TierName::{Vm, Wasm};

use super::{Bench, cell, command, finish, id, job, run, seen, start, tiers};
use crate::{Cell, Language, MAX_CONTEXTS, Means, SessionHandle, Status, When};

#[tokio::test]
async fn a_context_climbs_with_its_variables_and_stays_there() {
    for (code, when) in
        [("import socket", When::Before), ("set x 2; append log b; need", When::During)]
    {
        let bench = Bench::new();
        let session = bench.session();
        run(&session, "python", "set x 1; set y 1; append log a").await;
        let outcome = run(&session, "python", code).await;
        assert_eq!(outcome.escalation.unwrap().when, when);
        assert_eq!(
            outcome.moved.map(|moved| (moved.by, moved.whole)),
            Some((Means::Transfer, true))
        );

        let outcome = run(&session, "python", "get y; cat log").await;
        let expected = if when == When::Before { "1\na\n" } else { "1\nab\n" };
        assert_eq!((seen(&outcome), &outcome.escalation), ((Vm, expected), &None));
        assert_eq!(bench.world.opened(), [Wasm, Vm]);
    }
}

#[tokio::test]
async fn a_pinned_session_undoes_the_cell_and_goes_on() {
    let bench = Bench::new();
    let mut job = job("");
    job.tier = Some(Wasm);
    let session = bench.session_of(job);
    run(&session, "python", "set x 1").await;
    let refused = run(&session, "python", "set x 2; append log a; need").await;
    assert_eq!((refused.status, refused.restarted), (Status::Unsupported, false));
    assert_eq!(seen(&run(&session, "python", "get x; cat log").await), (Wasm, "1\n-\n"));
    let error = session.files().stat("/etc/passwd").await.unwrap_err();
    assert_eq!((error.status, bench.world.opened()), (Status::Unsupported, vec![Wasm]));
}

#[tokio::test]
async fn a_failed_climb_leaves_the_context_in_wasm() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "python", "set x 1").await;
    bench.world.vm_fails_to_start.store(true, SeqCst);
    let failed = run(&session, "python", "set x 2; need").await;
    assert_eq!((failed.status, failed.escalation, failed.restarted), (Status::Failed, None, false));
    assert_eq!(seen(&run(&session, "python", "get x").await), (Wasm, "1\n"));
    assert!(!session.has_vm());
}

#[tokio::test]
async fn variables_that_cannot_be_moved_are_given_up_only_at_the_second_try() {
    let bench = Bench::new();
    let session = bench.session();
    session.files().make_folder("/tmp/prevents-a-replay").await.unwrap();
    run(&session, "python", "set x 1").await;
    command(&session, "").await;
    bench.world.vm_fails_to_unpack.store(true, SeqCst);
    assert_eq!(run(&session, "python", "need").await.status, Status::Failed);
    assert_eq!(tiers(&session), [("python".into(), Wasm)]);
    let outcome = run(&session, "python", "need").await;
    assert_eq!(outcome.moved.unwrap().lost, ["x", "hidden-state"]);
    assert_eq!(bench.world.opened(), [Wasm, Vm]);
}

#[tokio::test]
async fn a_command_starts_the_vm_and_moves_no_context() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "python", "set x 1; append log a").await;
    assert_eq!(command(&session, "cat log; append log b").await, "a\n");
    let outcome = run(&session, "python", "get x; append log c; cat log").await;
    assert_eq!((seen(&outcome), &outcome.escalation), ((Wasm, "1\nabc\n"), &None));
    assert_eq!((session.tier(), tiers(&session)), (Vm, vec![("python".into(), Wasm)]));

    assert_eq!(seen(&run(&session, "python", "need; get x").await), (Vm, "1\n"));
    assert_eq!(bench.world.opened(), [Wasm, Vm]);
}

#[tokio::test]
async fn a_context_with_an_open_database_climbs_before_a_command_runs() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "python", "set database 1").await;
    run(&session, "other", "set x 1").await;
    command(&session, "").await;
    assert_eq!(tiers(&session), [("python".into(), Vm), ("other".into(), Wasm)]);
    let outcome = run(&session, "python", "get database").await;
    assert_eq!(seen(&outcome), (Vm, "1\n"));
    assert_eq!(outcome.escalation.unwrap().reason, "an open database needs file locks");
    assert!(outcome.moved.unwrap().whole);
}

#[tokio::test]
async fn two_contexts_share_files_and_climb_one_at_a_time() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "python", "set x 1; append log a").await;
    run(&session, "other", "set x 2; append log b").await;
    assert_eq!(seen(&run(&session, "other", "append log c; need; get x").await), (Vm, "2\n"));
    assert_eq!(seen(&run(&session, "python", "get x; cat log").await), (Wasm, "1\nabc\n"));
    assert_eq!(tiers(&session), [("python".into(), Wasm), ("other".into(), Vm)]);

    assert_eq!(seen(&run(&session, "python", "need; get x").await), (Vm, "1\n"));
    assert_eq!(bench.world.opened(), [Wasm, Wasm, Vm]);
}

#[tokio::test]
async fn a_replay_finds_what_others_wrote_and_disturbs_no_command() {
    let bench = Bench::new();
    let session = bench.session();
    command(&session, "append input a").await;
    run(&session, "python", "poll input; set opaque 1; append log a").await;
    let running = start(&session, "poll stop; cat log").await;
    let outcome = run(&session, "python", "need; get opaque; append stop 1").await;
    assert_eq!(seen(&outcome), (Vm, "1\n"));
    assert_eq!(outcome.moved.map(|moved| (moved.by, moved.whole)), Some((Means::Replay, true)));
    assert_eq!(finish(running).await, "a\n");
}

#[tokio::test]
async fn an_abandoned_cell_undoes_nothing_that_a_command_wrote_meanwhile() {
    let bench = Bench::new();
    let session = bench.session();
    command(&session, "append input 1").await;
    let waiting = run(&session, "python", "cat input; raise begun; poll theirs; need; cat theirs");
    bench.world.wait_for("begun").await;
    command(&session, "append theirs a").await;
    assert_eq!(seen(&waiting.await), (Vm, "1\na\n"));
}

#[tokio::test]
async fn beside_a_live_process_a_cell_reads_in_wasm_and_climbs_to_write() {
    let bench = Bench::new();
    let session = bench.session();
    let running = start(&session, "append log a; raise begun; poll stop; cat log").await;
    bench.world.wait_for("begun").await;
    assert_eq!(seen(&run(&session, "python", "cat log").await), (Wasm, "a\n"));
    assert_eq!(seen(&run(&session, "python", "append log b; append stop 1").await).0, Vm);
    assert_eq!(finish(running).await, "ab\n");
}

#[tokio::test]
async fn a_cell_that_has_written_and_waits_for_a_command_climbs() {
    let bench = Bench::new();
    let session = bench.session();
    command(&session, "").await;
    let waiting = run(&session, "python", "append mine a; raise begun; poll theirs; cat mine");
    bench.world.wait_for("begun").await;
    assert_eq!(session.files().read_at("mine", 0).await.unwrap(), b"a");
    assert_eq!(command(&session, "poll mine; append theirs b").await, "");
    assert_eq!(seen(&waiting.await), (Vm, "a\n"));
}

#[tokio::test]
async fn cells_in_the_vm_run_at_once_and_those_of_one_context_in_order() {
    let bench = Bench::new();
    let session = bench.session();
    let bash = |code| Cell { language: Some(Language::Bash), ..Cell::new(code) };
    let first = session.run(bash("raise begun; poll go; append log 1"), drop);
    let second = session.run(bash("append log 2"), drop);
    bench.world.wait_for("begun").await;
    assert_eq!(seen(&run(&session, "python", "append go 1").await).0, Vm);
    for placed in [first.await, second.await] {
        assert_eq!(seen(&placed.into_result().unwrap()).0, Vm);
    }
    assert_eq!(command(&session, "cat log").await, "12\n");
}

async fn wait_for_a_death(session: &SessionHandle) {
    while !session.take_sandbox_death() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[tokio::test]
async fn a_lost_sandbox_costs_only_the_contexts_in_it() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "python", "set x 1; append log a").await;
    run(&session, "other", "need; set x 2").await;
    bench.world.kill(Vm);
    wait_for_a_death(&session).await;
    let kept = run(&session, "python", "get x").await;
    assert_eq!((seen(&kept), kept.restarted, kept.warnings.len()), ((Wasm, "1\n"), false, 1));
    let lost = run(&session, "other", "get x; cat log; set x 3").await;
    assert_eq!((seen(&lost), lost.restarted), ((Vm, "-\na\n"), true));

    let session = bench.session();
    run(&session, "other", "need; set x 2").await;
    run(&session, "python", "set x 1").await;
    bench.world.kill(Wasm);
    wait_for_a_death(&session).await;
    assert!(!run(&session, "other", "").await.restarted);
    let lost = run(&session, "python", "get x").await;
    assert_eq!((seen(&lost), lost.restarted), ((Wasm, "-\n"), true));
    assert!(!run(&session, "python", "").await.restarted);
}

#[tokio::test]
async fn a_vm_that_dies_during_a_cell_is_reported_once() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "python", "need").await;
    let dying = run(&session, "python", "raise begun; await never");
    bench.world.wait_for("begun").await;
    bench.world.kill(Vm);
    let outcome = dying.await;
    assert_eq!((outcome.status, outcome.restarted), (Status::Failed, true));
    let next = run(&session, "python", "say again").await;
    assert_eq!((seen(&next), next.restarted), ((Vm, "again\n"), false));
}

#[tokio::test]
async fn an_interpreter_that_exits_or_is_restarted_takes_no_other_with_it() {
    let bench = Bench::new();
    let session = bench.session();
    for context in ["python", "other", "third"] {
        run(&session, context, "need; set x 1").await;
    }
    let exited = run(&session, "other", "exit").await;
    assert_eq!((exited.exit_code, exited.restarted), (Some(3), true));

    let busy = run(&session, "third", "raise begun; await never");
    bench.world.wait_for("begun").await;
    session.restart_context(&id("third")).await.unwrap();
    assert!(busy.await.restarted);
    let fresh = run(&session, "third", "get x").await;
    assert_eq!((seen(&fresh), fresh.restarted), ((Wasm, "-\n"), false));
    assert_eq!(seen(&run(&session, "python", "get x").await), (Vm, "1\n"));

    session.remove_context(&id("other")).await.unwrap();
    session.remove_context(&id("unknown")).await.unwrap();
    assert_eq!(tiers(&session), [("python".into(), Vm), ("third".into(), Wasm)]);
}

#[tokio::test]
async fn a_checkpoint_covers_the_files_of_every_context() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "other", "need; append log a").await;
    run(&session, "python", "%checkpoint").await;
    run(&session, "python", "set x 1; append log b").await;
    run(&session, "other", "append log c").await;
    assert_eq!(run(&session, "other", "%rollback").await.files.len(), 1);
    assert_eq!(seen(&run(&session, "python", "get x; cat log").await), (Wasm, "1\na\n"));
}

#[tokio::test]
async fn a_context_has_one_language_and_a_session_few_contexts() {
    let bench = Bench::new();
    let session = bench.session();
    let bash = Cell { language: Some(Language::Bash), ..cell("python", "") };
    assert_eq!(session.run(bash, drop).await.into_result().unwrap().status, Status::Denied);
    for number in 1..MAX_CONTEXTS {
        seen(&run(&session, &number.to_string(), "").await);
    }
    assert_eq!(run(&session, "one-more", "").await.status, Status::Quota);
}

#[tokio::test]
async fn an_idle_session_expires_and_keeps_its_files() {
    let bench = Bench::new();
    let mut job = job("");
    job.policy.idle_timeout = Duration::from_millis(20);
    let mut session = bench.scheduler.session(job, Box::pin(tokio::io::empty())).unwrap();
    seen(&session.run(&Cell::new("need; append log a"), &mut drop).await);
    tokio::time::sleep(Duration::from_millis(40)).await;
    assert_eq!(session.run(&Cell::new(""), &mut drop).await.status, Status::Timeout);
    assert_eq!(session.close(&mut drop).await.unwrap().changes().len(), 1);
}

#[tokio::test]
async fn a_call_or_a_cell_restarts_one_context_of_a_session() {
    let bench = Bench::new();
    let mut session = bench.scheduler.session(job(""), Box::pin(tokio::io::empty())).unwrap();
    for context in ["python", "other", "third"] {
        session.run(&cell(context, "need; set x 1; append log a"), &mut drop).await;
    }
    session.restart_context(&id("python")).await;
    assert!(session.run(&cell("other", "%restart"), &mut drop).await.restarted);
    for (context, expected) in
        [("python", (Wasm, "-\naaa\n")), ("other", (Wasm, "-\naaa\n")), ("third", (Vm, "1\naaa\n"))]
    {
        let outcome = session.run(&cell(context, "get x; cat log"), &mut drop).await;
        assert_eq!((seen(&outcome), outcome.restarted), (expected, false));
    }
}
