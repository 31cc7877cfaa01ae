//! A script's way through the escalation loop.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rung_tiers::TierName::{Vm, Wasm};

use super::{Bench, job, seen};
use crate::{Event, Hint, Id, LinuxPlacement, Placed, Script, Status, When, Work};

#[tokio::test]
async fn a_script_with_no_need_stays_on_the_lower_tier() {
    let bench = Bench::new();
    let mut job = job("say hello; append made 1");
    job.id = Some(Id(7));
    let outcome = bench.scheduler.run(&job).await.outcome;
    assert_eq!(seen(&outcome), (Wasm, "hello\n"));
    assert_eq!((outcome.id, outcome.escalation, outcome.files.len()), (Id(7), None, 1));
    assert_eq!(bench.world.opened(), [Wasm]);
}

#[tokio::test]
async fn a_need_in_the_source_climbs_before_anything_runs() {
    let bench = Bench::new();
    let job = job("import socket");
    assert_eq!(bench.scheduler.route(&job).tier, Vm);
    let outcome = bench.scheduler.run(&job).await.outcome;
    let escalation = outcome.escalation.unwrap();
    assert_eq!(
        (escalation.when, &*escalation.reason),
        (When::Before, "import socket needs a socket")
    );
    assert_eq!(bench.world.opened(), [Vm]);
}

#[tokio::test]
async fn a_need_at_run_time_climbs_and_repeats_no_effect() {
    let bench = Bench::new();
    let job = job("clock; append log a; need; cat log");
    let mut sent = Vec::new();
    let mut events = |event| {
        if let Event::Stdout(bytes) = event {
            sent.extend(bytes);
        }
    };
    let input = Box::pin(tokio::io::empty());
    let outcome = bench.scheduler.run_streaming(&job, input, &mut events).await.outcome;
    assert_eq!(seen(&outcome), (Vm, "wasm\na\n"));
    assert_eq!(sent, outcome.stdout);
    assert_eq!(outcome.escalation.unwrap().when, When::During);
    assert_eq!(bench.world.opened(), [Wasm, Vm]);
}

#[tokio::test]
async fn a_script_starts_over_in_an_upgraded_sandbox_and_repeats_no_effect() {
    for (last, pin, opened) in [
        ("", None, &[Wasm, Wasm][..]),
        ("", Some(Wasm), &[Wasm, Wasm]),
        ("need", None, &[Wasm, Wasm, Vm]),
    ] {
        let bench = Bench::new();
        bench.world.has_upgrade.store(true, SeqCst);
        let mut job = job(&format!("clock; append log a; upgrade; cat log; {last}"));
        job.tier = pin;
        let mut sent = Vec::new();
        let mut events = |event| {
            if let Event::Stdout(bytes) = event {
                sent.extend(bytes);
            }
        };
        let input = Box::pin(tokio::io::empty());
        let outcome = bench.scheduler.run_streaming(&job, input, &mut events).await.outcome;
        assert_eq!(seen(&outcome), (opened[opened.len() - 1], "wasm\na\n"));
        assert_eq!((&sent, outcome.escalation.is_some()), (&outcome.stdout, last == "need"));
        assert_eq!(bench.world.opened(), opened);
    }
}

#[tokio::test]
async fn a_remedy_is_named_only_if_it_would_keep_the_script_from_climbing() {
    for (code, hint) in [
        ("import numpy", Some(Hint::BuildDataPack)),
        ("import numpy; import socket", None),
        ("import scipy", None),
    ] {
        let outcome = Bench::new().scheduler.run(&job(code)).await.outcome;
        assert_eq!((outcome.tier(), outcome.hint), (Some(Vm), hint), "{code}");
    }
}

#[tokio::test]
async fn a_pinned_script_uses_only_its_tier() {
    let bench = Bench::new();
    let mut job = job("say before; need");
    job.tier = Some(Wasm);
    let finished = bench.scheduler.run(&job).await;
    let outcome = finished.outcome;
    assert_eq!((outcome.status, outcome.hint), (Status::Unsupported, Some(Hint::UnpinTier)));
    assert!(outcome.stdout == b"before\n" && finished.workspace.is_none());

    job.tier = Some(Vm);
    let outcome = bench.scheduler.run(&job).await.outcome;
    assert_eq!((seen(&outcome), &outcome.escalation), ((Vm, "before\n"), &None));
    assert_eq!(bench.world.opened(), [Wasm, Vm]);
}

#[tokio::test]
async fn without_a_linux_tier_only_what_needs_one_is_refused() {
    let bench = Bench::with_tiers(&[Wasm]);
    assert_eq!(seen(&bench.scheduler.run(&job("say 2")).await.outcome), (Wasm, "2\n"));
    let mut shell = job("");
    shell.work = Work::Bash(Script::inline("ls"));
    for job in [job("need"), shell] {
        let outcome = bench.scheduler.run(&job).await.outcome;
        assert_eq!((outcome.status, outcome.escalation), (Status::Unsupported, None));
        assert!(outcome.error.unwrap().message.ends_with("built without the Linux tiers"));
    }
}

#[tokio::test]
async fn a_script_that_is_handed_over_goes_on_where_it_stopped() {
    let here = Bench::new();
    here.scheduler.set_linux_placement(LinuxPlacement::Remote);
    let mut job = job("clock; need; say after");
    let placed =
        here.scheduler.run_or_hand_over(&job, Box::pin(tokio::io::empty()), &mut drop).await;
    let Placed::HandedOver(handover) = placed else { panic!("it ran here") };
    assert_eq!(here.scheduler.run(&job).await.outcome.status, Status::Unsupported);
    assert_eq!(here.world.opened(), [Wasm, Wasm]);

    let there = Bench::new();
    job.continuation = handover.continuation.map(Arc::new);
    assert_eq!(seen(&there.scheduler.run(&job).await.outcome), (Vm, "wasm\nafter\n"));
    assert_eq!(there.world.opened(), [Vm]);
}
