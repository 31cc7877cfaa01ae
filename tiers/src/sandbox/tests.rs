//! The driver, against a guest that each test plays by itself.

use std::path::PathBuf;

use async_trait::async_trait;
use rung_wire::file::{self, NodeId, Place};
use rung_wire::{Ending, Exit, Program, Receiver, Sender};
use tokio::sync::oneshot;

use super::*;
use crate::{Grants, Need, NewCalls, Policy, Rerun, Stdin, Streams, UnmetNeed, Workspace};

const AMPLE_TIME: Duration = Duration::from_secs(60);

struct FakeBackend;

#[async_trait]
impl SandboxBackend for FakeBackend {
    fn kind(&self) -> Backend {
        Backend::Wasmtime
    }

    async fn save(
        self: Box<Self>,
        connection: Connection,
        _: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>) {
        (Err(Error::unsupported("it is a fake")), Some(Sandbox::from_parts(connection, self)))
    }
}

struct Guest {
    sender: Sender<FromGuest>,
    receiver: Receiver<ToGuest>,
}

impl Guest {
    async fn send(&mut self, message: FromGuest) {
        self.sender.send(&message).await.unwrap();
    }

    async fn expect(&mut self, message: ToGuest) {
        assert_eq!(self.receiver.receive().await.unwrap(), Some(message));
    }

    async fn end(&mut self, ending: Ending) {
        self.send(FromGuest::Ended(Exit { ending, cpu: Duration::ZERO, peak_memory: 0 })).await;
    }
}

fn workspace() -> Workspace {
    Workspace::new(&Grants::default(), Policy::default().quota(), PathBuf::new())
}

fn cell(request: &[u8]) -> ToGuest {
    ToGuest::Run(Program::Cell(request.into()))
}

/// Runs an empty cell for at most `time`, in a new sandbox whose guest does as `play` says.
async fn run_cell(
    time: Duration,
    workspace: &mut Workspace,
    streams: &mut Streams<'_>,
    play: impl AsyncFnOnce(&mut Guest),
) -> Result<Ran> {
    let (mut sandbox, mut guest_end) = Sandbox::in_memory(FakeBackend).await.unwrap();
    let limits = Limits::new(time, &Policy::default());
    let (ran, ()) =
        tokio::join!(sandbox.run(Program::Cell(Vec::new()), limits, workspace, streams), async {
            let (sender, receiver) = guest_end.accept().await.unwrap();
            play(&mut Guest { sender, receiver }).await;
        });
    ran
}

#[tokio::test]
async fn a_rerun_is_given_the_attempts_readings_and_input() {
    let mut stdin = Stdin::new(Box::pin(&b"line"[..]), &Policy::default());
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
    let attempt = async |guest: &mut Guest| {
        guest.expect(cell(b"")).await;
        guest.send(FromGuest::WantStdin).await;
        guest.expect(ToGuest::Stdin(b"line".into())).await;
        guest.send(FromGuest::Readings(b"12".into())).await;
        guest.send(FromGuest::Need(rung_wire::Need::Socket)).await;
        guest.end(Ending::Escalate("a\nsocket".into())).await;
    };
    let ran = run_cell(AMPLE_TIME, &mut workspace(), &mut streams, attempt).await.unwrap();
    assert_eq!(ran.need, Some(UnmetNeed::new(Need::Socket, "a\u{fffd}socket")));

    streams.replay(ran.effects, NewCalls::Allow).unwrap();
    let rerun = async |guest: &mut Guest| {
        guest.expect(cell(b"readings 2\n12")).await;
        guest.send(FromGuest::WantStdin).await;
        guest.expect(ToGuest::Stdin(b"line".into())).await;
        guest.end(Ending::Returned(0)).await;
    };
    let ran = run_cell(AMPLE_TIME, &mut workspace(), &mut streams, rerun).await.unwrap();
    assert_eq!((ran.ending, ran.need), (Ending::Returned(0), None));
}

#[tokio::test]
async fn a_cell_that_is_out_of_time_is_interrupted_then_stopped_and_never_climbs() {
    let mut stdin = Stdin::empty();
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
    let play = async |guest: &mut Guest| {
        guest.expect(cell(b"")).await;
        guest.expect(ToGuest::Interrupt).await;
        guest.expect(ToGuest::Stop).await;
        guest.end(Ending::Escalate("too late".into())).await;
    };
    let time = Duration::from_millis(1);
    let ran = run_cell(time, &mut workspace(), &mut streams, play).await.unwrap();
    assert!(ran.timed_out && ran.had_late_need);
    assert_eq!((ran.ending, ran.need), (Ending::Stopped, None));
}

#[tokio::test]
async fn a_tool_is_not_called_after_a_program_that_a_rerun_would_not_repeat() {
    let mut stdin = Stdin::empty();
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
    streams.is_shown = true;
    streams.begin_attempt(Rerun::InLinux);
    let play = async |guest: &mut Guest| {
        guest.expect(cell(b"")).await;
        guest.send(FromGuest::Executed(vec![b"/usr/bin/date".into()])).await;
        guest.send(FromGuest::Call(1, Vec::new())).await;
        guest.expect(ToGuest::Stop).await;
        guest.end(Ending::Stopped).await;
    };
    let ran = run_cell(AMPLE_TIME, &mut workspace(), &mut streams, play).await.unwrap();
    assert_eq!(ran.need.unwrap().reason, "calling a tool after `date` needs Linux");
}

#[tokio::test]
async fn a_file_check_abandons_the_attempt_before_the_request_is_carried_out() {
    let need = UnmetNeed::new(Need::Files, "a command has the file");
    let mut stdin = Stdin::empty();
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
    let found = need.clone();
    streams.file_check = Some(Box::new(move |_, _| Some(found.clone())));
    let place = Place { parent: NodeId::WORKSPACE, name: b"new".into() };
    let create = file::Request::Create { place: place.clone(), mode: 0o644 };
    let play = async |guest: &mut Guest| {
        guest.expect(cell(b"")).await;
        guest.send(FromGuest::File(create)).await;
        guest.expect(ToGuest::Stop).await;
        guest.end(Ending::Stopped).await;
    };
    let mut workspace = workspace();
    let ran = run_cell(AMPLE_TIME, &mut workspace, &mut streams, play).await.unwrap();
    assert!(!ran.timed_out && !ran.interrupted);
    assert_eq!(ran.need, Some(need));
    assert_eq!(workspace.handle(file::Request::Lookup(place)), Err(file::Errno::NotFound));
}

#[tokio::test]
async fn a_cell_that_returns_before_it_is_abandoned_has_returned() {
    let mut stdin = Stdin::empty();
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
    let (abandon, abandoned) = oneshot::channel();
    streams.abandon = Some(abandoned);
    let play = async |guest: &mut Guest| {
        guest.expect(cell(b"")).await;
        abandon.send(UnmetNeed::new(Need::Files, "a command has started")).unwrap();
        guest.expect(ToGuest::Stop).await;
        guest.end(Ending::Returned(0)).await;
    };
    let ran = run_cell(AMPLE_TIME, &mut workspace(), &mut streams, play).await.unwrap();
    assert_eq!((ran.ending, ran.need), (Ending::Returned(0), None));
}

#[tokio::test]
async fn a_guest_that_goes_away_is_an_error() {
    let mut stdin = Stdin::empty();
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
    let play = async |guest: &mut Guest| guest.expect(cell(b"")).await;
    let error = run_cell(AMPLE_TIME, &mut workspace(), &mut streams, play).await.unwrap_err();
    assert_eq!(error.message, "the sandbox stopped unexpectedly");
}
