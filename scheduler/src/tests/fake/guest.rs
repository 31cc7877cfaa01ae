//! A fake sandbox's side of the wire protocol.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rung_tiers::agent::{AgentRequest, Output, Report};
use rung_tiers::{Ending, Exit, FromGuest, LinuxState, MemoryGuest, Program, TierName, ToGuest};
use rung_wire::{Receiver, Sender};
use tokio::io::DuplexStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::World;
use super::code::{COMMAND, FileCall, Interpreter, Variables};

/// The variables of each of a sandbox's contexts, by id. The first stream's id is empty.
pub type Memory = BTreeMap<String, Variables>;

/// A running program, its interpreter, and what it says.
type Detached = (JoinSet<Ending>, Interpreter, mpsc::UnboundedReceiver<FromGuest>);

/// Has the job's gateway serve a connection.
pub type Connect = Box<dyn Fn(DuplexStream) + Send + Sync>;

pub struct Guest {
    pub tier: TierName,
    pub world: Arc<World>,
    pub memory: Mutex<Memory>,
    /// How many commands are running.
    pub commands: AtomicUsize,
    pub connect: Connect,
    /// Takes the answer to a tool call from wasm.
    pub tool_answer: Mutex<Option<oneshot::Sender<Vec<u8>>>>,
    /// The program of each context that has outlasted its stream.
    detached: Mutex<BTreeMap<String, Detached>>,
    /// Leads to the sandbox's first stream, which carries its file requests.
    files: mpsc::UnboundedSender<FileCall>,
    file_calls: Mutex<Option<mpsc::UnboundedReceiver<FileCall>>>,
    is_dead: watch::Sender<bool>,
}

impl Guest {
    pub fn new(tier: TierName, world: Arc<World>, memory: Memory, connect: Connect) -> Arc<Self> {
        let (files, file_calls) = mpsc::unbounded_channel();
        Arc::new(Self {
            tier,
            world,
            memory: memory.into(),
            commands: AtomicUsize::new(0),
            connect,
            tool_answer: Mutex::default(),
            detached: Mutex::default(),
            files,
            file_calls: Some(file_calls).into(),
            is_dead: watch::Sender::new(false),
        })
    }

    pub fn is_linux(&self) -> bool {
        self.tier != TierName::Wasm
    }

    pub fn kill(&self) {
        self.is_dead.send_replace(true);
    }

    async fn until_dead(&self, work: impl Future<Output = Option<()>>) {
        let mut is_dead = self.is_dead.subscribe();
        tokio::select! {
            _ = work => {}
            () = async { drop(is_dead.wait_for(|is_dead| *is_dead).await) } => {}
        }
    }

    /// Serves the sandbox's first stream, and commands on any other.
    pub async fn serve(self: Arc<Self>, mut streams: MemoryGuest) {
        let file_calls = self.file_calls.lock().take().unwrap();
        let serving = async {
            let (sender, receiver) = streams.accept().await?;
            let mut commands = JoinSet::new();
            let accepting = async {
                while let Some((sender, receiver)) = streams.accept().await {
                    commands.spawn(self.clone().run_command(sender, receiver));
                }
            };
            tokio::select! {
                ended = self.run_programs(sender, receiver, "", self.files.clone(), file_calls) => ended,
                () = accepting => None,
            }
        };
        self.until_dead(serving).await;
        self.kill();
    }

    pub async fn serve_context(self: Arc<Self>, mut streams: MemoryGuest, id: String) {
        let serving = async {
            let (mut sender, receiver) = streams.accept().await?;
            if !self.world.agent_is_old.load(SeqCst) {
                sender.send(&FromGuest::Ready).await.ok()?;
            }
            let (own_files, file_calls) = mpsc::unbounded_channel();
            self.run_programs(sender, receiver, &id, own_files, file_calls).await
        };
        self.until_dead(serving).await;
    }

    /// Runs the programs of one stream. File requests that are sent to `own_files` go out on it.
    async fn run_programs(
        self: &Arc<Self>,
        mut sender: Sender<FromGuest>,
        mut receiver: Receiver<ToGuest>,
        id: &str,
        own_files: mpsc::UnboundedSender<FileCall>,
        mut file_calls: mpsc::UnboundedReceiver<FileCall>,
    ) -> Option<()> {
        let (said, mut to_send) = mpsc::unbounded_channel();
        let mut interpreter = self.interpreter(id, said);
        let mut unanswered = VecDeque::new();
        let mut running = JoinSet::new();
        let start = Instant::now();
        let mut measures = 0;
        loop {
            let message = tokio::select! {
                biased;
                Some(message) = to_send.recv() => message,
                Some((request, answer)) = file_calls.recv() => {
                    unanswered.push_back(answer);
                    FromGuest::File(request)
                }
                Some(ended) = running.join_next() => {
                    if !self.is_linux() {
                        unanswered.clear();
                    }
                    let ending = ended.unwrap_or(Ending::Stopped);
                    FromGuest::Ended(Exit { ending, cpu: Duration::ZERO, peak_memory: 1000 })
                }
                message = receiver.receive() => {
                    match message.ok()?? {
                        ToGuest::Run(program) => {
                            match program {
                                Program::BeginReplay => interpreter.files = own_files.clone(),
                                Program::EndReplay => interpreter.files = self.files.clone(),
                                _ => {}
                            }
                            running.spawn(interpreter.clone().run(program));
                        }
                        // An answer may cross the stop of a wasm program, as it may for a real worker.
                        ToGuest::File(result) => {
                            if let Some(asker) = unanswered.pop_front() {
                                drop(asker.send(result));
                            }
                        }
                        ToGuest::Result(_, answer) => {
                            if let Some(asker) = self.tool_answer.lock().take() {
                                drop(asker.send(answer));
                            }
                        }
                        ToGuest::Measure if self.world.cells_compute.load(SeqCst) => {
                            drop(interpreter.said.send(FromGuest::Cpu(start.elapsed())));
                            measures += 1;
                            self.world.raise(&format!("measured-{measures}"));
                        }
                        ToGuest::Measure if !self.is_linux() => {
                            drop(interpreter.said.send(FromGuest::Cpu(Duration::ZERO)));
                        }
                        ToGuest::LinuxState(state) => interpreter.linux_state = state,
                        ToGuest::Detach if !running.is_empty() => {
                            self.detached.lock().insert(id.into(), (running, interpreter, to_send));
                            sender.send(&FromGuest::Parked).await.ok()?;
                            return receiver.receive().await.ok()?.map(drop);
                        }
                        ToGuest::Attach => {
                            (running, interpreter, to_send) = self.detached.lock().remove(id)?;
                        }
                        ToGuest::Forget => self.world.raise("forgot"),
                        ToGuest::Stop => running.abort_all(),
                        _ => {}
                    }
                    continue;
                }
            };
            sender.send(&message).await.ok()?;
        }
    }

    async fn run_command(
        self: Arc<Self>,
        mut sender: Sender<Report>,
        mut receiver: Receiver<AgentRequest>,
    ) -> Option<()> {
        let command = match receiver.receive().await.ok()?? {
            AgentRequest::Start(command) => command,
            other => return sender.send(&self.answer(other)?).await.ok(),
        };
        *self.world.last_timeout.lock() = command.timeout;
        self.commands.fetch_add(1, SeqCst);
        sender.send(&Report::Started(1, 0)).await.ok()?;
        let (said, mut output) = mpsc::unbounded_channel();
        self.interpreter(COMMAND, said).execute(&command.words[0]).await;
        self.commands.fetch_sub(1, SeqCst);
        while let Ok(message) = output.try_recv() {
            let FromGuest::Stdout(bytes) = message else { continue };
            sender
                .send(&Report::Output(Output { position: 0, is_stderr: false, bytes }))
                .await
                .ok()?;
        }
        sender.send(&Report::Exited(Ending::Code(0))).await.ok()
    }

    /// Answers a request about `/tmp`, or for the list of commands.
    fn answer(&self, request: AgentRequest) -> Option<Report> {
        let mut tmp = self.world.vm_tmp.lock();
        match request {
            AgentRequest::Commands => Some(Report::Commands(Vec::new())),
            AgentRequest::ReadTmp(_) => Some(Report::Tmp(Some(tmp.clone()))),
            AgentRequest::WriteTmp(changes) => {
                let written = || changes.written.iter().map(|entry| &entry.path);
                tmp.retain(|old| changes.removed.iter().chain(written()).all(|it| *it != old.path));
                tmp.extend(changes.written);
                Some(Report::Done)
            }
            _ => None,
        }
    }

    fn interpreter(
        self: &Arc<Self>,
        id: &str,
        said: mpsc::UnboundedSender<FromGuest>,
    ) -> Interpreter {
        Interpreter {
            guest: self.clone(),
            id: id.into(),
            before_cell: Arc::default(),
            linux_state: LinuxState::default(),
            files: self.files.clone(),
            said,
        }
    }
}
