//! Cells and commands that are under way at the same time.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use rung_tiers::TierName::{Vm, Wasm};

use super::fake::World;
use super::{Bench, command, job, run, seen, tiers};
use crate::{Means, SessionHandle, ToolCall, ToolHandler, ToolResult, Tools, When};

/// The tools `echo`, and `slow`, which answers once the signal `answer` has been raised.
struct RecordingTools {
    world: Arc<World>,
    calls: Mutex<Vec<String>>,
}

impl ToolHandler for RecordingTools {
    fn call(&self, call: ToolCall) -> Pin<Box<dyn Future<Output = ToolResult> + Send + '_>> {
        Box::pin(async move {
            self.calls.lock().push(format!("{}{}", call.name, call.args));
            if call.name == "slow" {
                self.world.raise("called");
                self.world.wait_for("answer").await;
            }
            Ok(call.args)
        })
    }
}

fn session_with_tools(bench: &Bench) -> (SessionHandle, Arc<RecordingTools>) {
    let tools = Arc::new(RecordingTools { world: bench.world.clone(), calls: Mutex::default() });
    let mut job = job("");
    job.tools = Some(Tools { names: vec!["echo".into(), "slow".into()], handler: tools.clone() });
    (bench.session_of(job), tools)
}

#[tokio::test]
async fn a_replay_and_a_rerun_answer_only_their_own_contexts_tool_calls() {
    let bench = Bench::new();
    let (session, tools) = session_with_tools(&bench);
    run(&session, "other", "need").await;
    let earlier = "set opaque 1; linux raise replaying; linux await replay; call echo 1";
    assert_eq!(seen(&run(&session, "python", earlier).await), (Wasm, "[1]\n"));
    let climbing =
        run(&session, "python", "linux raise rerunning; linux await rerun; call echo 2; need");

    bench.world.wait_for("replaying").await;
    assert_eq!(seen(&run(&session, "other", "call echo 1").await), (Vm, "[1]\n"));
    assert_eq!(command(&session, "call echo 3").await, "[3]\n");
    bench.world.raise("replay");

    bench.world.wait_for("rerunning").await;
    assert_eq!(seen(&run(&session, "third", "call echo 2").await), (Wasm, "[2]\n"));
    assert_eq!(seen(&run(&session, "third", "need; call echo 4").await), (Vm, "[4]\n"));
    bench.world.raise("rerun");

    let outcome = climbing.await;
    assert_eq!(seen(&outcome), (Vm, "[2]\n"));
    assert_eq!(outcome.moved.map(|moved| (moved.by, moved.whole)), Some((Means::Replay, true)));
    let expected = ["echo[1]", "echo[2]", "echo[1]", "echo[3]", "echo[2]", "echo[4]"];
    assert_eq!(*tools.calls.lock(), expected);
}

#[tokio::test]
async fn each_cell_has_the_refused_hosts_of_its_own_context() {
    let bench = Bench::new();
    let session = bench.session();
    let slow = run(&session, "python", "need; fetch slow.invalid; raise begun; await go");
    bench.world.wait_for("begun").await;
    let quick = run(&session, "other", "need; fetch quick.invalid").await;
    assert_eq!(quick.denied_hosts, ["quick.invalid:80"]);
    assert!(run(&session, "third", "").await.denied_hosts.is_empty());
    bench.world.raise("go");
    assert_eq!(slow.await.denied_hosts, ["slow.invalid:80"]);

    command(&session, "fetch command.invalid").await;
    assert_eq!(run(&session, "third", "").await.denied_hosts, ["command.invalid:80"]);
    assert!(run(&session, "python", "").await.denied_hosts.is_empty());
}

#[tokio::test]
async fn a_cell_that_waits_for_the_first_command_climbs_and_its_open_call_is_answered() {
    let bench = Bench::new();
    let (session, tools) = session_with_tools(&bench);
    run(&session, "python", "set x 1").await;
    let waiting = run(&session, "python", "append log a; call slow 1; get x; cat log");
    bench.world.wait_for("called").await;
    command(&session, "raise answer").await;
    let outcome = waiting.await;
    assert_eq!(seen(&outcome), (Vm, "[1]\n1\na\n"));
    assert_eq!(outcome.escalation.unwrap().when, When::During);
    assert_eq!(*tools.calls.lock(), ["slow[1]"]);
}

#[tokio::test]
async fn a_cell_that_computes_stays_in_wasm_and_the_first_command_waits() {
    let bench = Bench::new();
    bench.world.cells_compute.store(true, SeqCst);
    let session = bench.session();
    let computing = run(&session, "python", "raise begun; await measured-5; append log a");
    bench.world.wait_for("begun").await;
    assert_eq!(command(&session, "cat log").await, "a\n");
    assert_eq!(seen(&computing.await).0, Wasm);
}

#[tokio::test]
async fn contexts_climb_into_a_vm_that_has_no_room_beside_it() {
    for by_command in [true, false] {
        let bench = Bench::new();
        let session = bench.session();
        run(&session, "python", "set x 1").await;
        run(&session, "other", "set x 2").await;
        session.set_room_beside_vm(false);
        if by_command {
            command(&session, "").await;
        } else {
            run(&session, "other", "need").await;
        }
        assert_eq!(tiers(&session), [("python".into(), Vm), ("other".into(), Vm)]);
        assert_eq!(session.memory(), Some(0));
        let outcome = run(&session, "python", "get x").await;
        assert_eq!(seen(&outcome), (Vm, "1\n"));
        assert!(outcome.escalation.unwrap().reason.contains("no memory"));
    }
}

#[tokio::test]
async fn a_replay_finds_what_another_context_wrote_in_tmp() {
    let bench = Bench::new();
    let session = bench.session();
    run(&session, "other", "append /tmp/before a").await;
    run(&session, "python", "set opaque 1; poll /tmp/before").await;
    run(&session, "other", "append /tmp/between b").await;
    run(&session, "python", "poll /tmp/between").await;
    let outcome = run(&session, "python", "need").await;
    assert_eq!(outcome.moved.map(|moved| (moved.by, moved.whole)), Some((Means::Replay, true)));
}

#[tokio::test]
async fn a_new_vm_is_not_told_to_forget_files() {
    let bench = Bench::new();
    let granted = tempfile::tempdir().unwrap();
    std::fs::write(granted.path().join("a"), "1").unwrap();
    let mut job = job("");
    job.grants.set_dir(granted.path()).unwrap();
    let session = bench.session_of(job);
    run(&session, "python", "cat a").await;
    std::fs::write(granted.path().join("a"), "22").unwrap();
    assert_eq!(command(&session, "cat a").await, "22\n");
    assert!(!bench.world.has_raised("forgot"));
}
