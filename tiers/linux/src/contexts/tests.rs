//! Contexts under an agent that has only commands, which the host's own processes play here.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rung_tiers::{
    Config, Ending, Field, Grants, Language, Limits, MemoryGuest, Outcome, Policy, Program,
    Request, Status, Stdin, Streams, Workspace,
};
use rung_wire::agent::{Command, Listed, Output};
use rung_wire::layout::SHELL_RUNNER;
use rung_wire::{Exit, FromGuest, Receiver, Sender, ToGuest};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;
use tokio::sync::{Mutex, broadcast};

use super::*;

/// The back end of the sandbox that holds the contexts.
struct OldVm(watch::Sender<Gateway>);

#[async_trait]
impl SandboxBackend for OldVm {
    fn kind(&self) -> Backend {
        Backend::Emulated
    }

    async fn save(
        self: Box<Self>,
        _: Connection,
        _: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>) {
        unreachable!()
    }

    fn has_agent(&self) -> bool {
        true
    }

    fn context_host(&self) -> Option<Arc<dyn ContextHost>> {
        Some(Arc::new(Contexts::new(self.0.subscribe())))
    }
}

/// The one command that the old agent is running.
struct Running {
    listed: Listed,
    input: ChildStdin,
    reports: broadcast::Sender<Report>,
}

type Shared = Arc<Mutex<Option<Running>>>;

async fn play_old_agent(mut guest: MemoryGuest) {
    let (mut sender, mut receiver) = guest.accept::<FromGuest, ToGuest>().await.unwrap();
    assert_eq!(receiver.receive().await.unwrap(), Some(ToGuest::Run(Program::Nothing)));
    let exit = Exit { ending: Ending::Returned(0), cpu: Duration::ZERO, peak_memory: 0 };
    sender.send(&FromGuest::Ended(exit)).await.unwrap();
    let shared = Shared::default();
    while let Some((sender, receiver)) = guest.accept().await {
        tokio::spawn(answer(sender, receiver, shared.clone()));
    }
}

async fn answer(mut sender: Sender<Report>, mut receiver: Receiver<AgentRequest>, shared: Shared) {
    let request = receiver.receive().await.unwrap().unwrap();
    let mut running = shared.lock().await;
    if let AgentRequest::Start(command) = &request {
        *running = Some(start(command.clone(), shared.clone()));
    }
    let report = match (request, running.as_mut()) {
        (AgentRequest::Commands, own) => {
            Report::Commands(own.map(|own| own.listed.clone()).into_iter().collect())
        }
        (AgentRequest::Input(_, bytes), Some(own)) => {
            own.input.write_all(&bytes).await.unwrap();
            Report::Done
        }
        (AgentRequest::Signal(pid, signal), Some(_)) => {
            let pid = Pid::from_raw(pid.cast_signed()).unwrap();
            kill_process(pid, Signal::from_named_raw(signal.into()).unwrap()).unwrap();
            Report::Done
        }
        (AgentRequest::Start(_) | AgentRequest::Follow(..), Some(own)) => {
            let mut reports = own.reports.subscribe();
            let mut report = Ok(Report::Started(own.listed.pid, 0));
            drop(running);
            while let Ok(next) = &report
                && sender.send(next).await.is_ok()
            {
                report = reports.recv().await;
            }
            return;
        }
        _ => return,
    };
    sender.send(&report).await.unwrap();
}

fn start(command: Command, shared: Shared) -> Running {
    let mut process = tokio::process::Command::new(&command.words[0]);
    process.args(&command.words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = process.spawn().unwrap();
    let listed = Listed { pid: child.id().unwrap(), command, ending: None };
    let input = child.stdin.take().unwrap();
    let reports = broadcast::Sender::new(1024);
    let running = Running { listed, input, reports: reports.clone() };
    tokio::spawn(async move {
        let mut output = child.stdout.take().unwrap();
        let mut bytes = Vec::new();
        while output.read_buf(&mut bytes).await.unwrap() > 0 {
            let piece = Output { position: 0, is_stderr: false, bytes: std::mem::take(&mut bytes) };
            let _ = reports.send(Report::Output(piece));
        }
        let code = child.wait().await.unwrap().code().unwrap();
        shared.lock().await.take();
        let _ = reports.send(Report::Exited(Ending::Code(code.try_into().unwrap())));
    });
    running
}

fn bash(source: &str) -> Program {
    let request = Request::default().with(Field::Source(source.as_bytes()));
    Program::CellOf(SHELL_RUNNER.map(Vec::from).into(), request.into_bytes())
}

/// Opens the same context anew, runs `program` in it, and returns its ending and its output.
async fn run(agent: &AgentClient, program: Program, seconds: u64) -> (Ending, String) {
    let spec = ContextSpec { id: "a".into(), language: Language::Bash, cwd: None, as_root: false };
    let mut context = agent.open_context(&spec).await.unwrap();
    let policy = Policy::default();
    let mut stdin = Stdin::empty();
    let mut events = drop;
    let mut streams = Streams::new(&policy, &mut stdin, &mut events);
    let limits = Limits::new(Duration::from_secs(seconds), &policy);
    let ran = context.run_without_workspace(program, limits, &mut streams).await.unwrap();
    let mut outcome = Outcome::new(Status::Ok);
    streams.finish(&mut outcome, true);
    (ran.ending, String::from_utf8(outcome.stdout).unwrap())
}

#[tokio::test]
async fn a_context_under_an_old_agent_keeps_its_variables_until_it_is_ended() {
    let gateway = watch::Sender::new(Gateway::new(Config::default().egress));
    let (mut vm, guest) = Sandbox::in_memory(OldVm(gateway)).await.unwrap();
    tokio::spawn(play_old_agent(guest));
    let scratch = tempfile::tempdir().unwrap();
    let quota = Policy::default().quota();
    let mut workspace = Workspace::new(&Grants::default(), quota, scratch.path().to_owned());
    let agent = vm.agent_client(&mut workspace).await.unwrap().unwrap();
    assert_eq!(agent.linux_state().await.unwrap(), None);

    let returned = |status, output: &str| (Ending::Returned(status), output.to_owned());
    assert_eq!(run(&agent, bash("x=7; echo set; false"), 60).await, returned(1, "set\n"));
    assert_eq!(run(&agent, bash("sleep 60"), 1).await, returned(130, ""));
    assert_eq!(run(&agent, bash("echo $x"), 60).await, returned(0, "7\n"));
    assert_eq!(run(&agent, Program::EndContext, 60).await, returned(0, ""));
    assert_eq!(run(&agent, bash("echo $x"), 60).await, returned(0, "\n"));
    assert_eq!(run(&agent, bash("kill -9 $PPID"), 60).await.0, Ending::Code(137));
}
