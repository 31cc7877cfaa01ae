//! One sandbox: an instance, and the stream on which the parent drives it.

use std::sync::Arc;
use std::time::Duration;

use rung_wire::file::{self, NodeId};
use rung_wire::{
    CodecError, Ending, Exit, FromGuest, MAX_CHUNK, Need, Program, Receiver, Sender, Stream,
    ToGuest,
};
use tokio::sync::mpsc;
use wasmtime::Trap;

use crate::host::{Climb, Halt, Host, InstanceSender, LinuxChanges, ParentLink};
use crate::instance::{Instance, Spare};
use crate::state::State;
use crate::worker::Shared;

/// The most files that are closed for a cell that exits. The parent takes only so many requests
/// whose answers are not waited for.
const MAX_CLOSED_AT_EXIT: usize = 48;
/// The turns that an interrupted cell still gets after a stop. If the thread was held up, the two
/// arrive together, and the cell has had no chance to end in a way that spares its session.
const GRACE_TURNS: u32 = 20;
const TURN: Duration = Duration::from_millis(10);

/// Serves one stream to its end.
pub async fn serve(shared: &Shared, stream: Stream) {
    let (sender, mut receiver) = rung_wire::split(stream);
    let Ok(Some(ToGuest::Open(setup))) = receiver.receive().await else { return };
    let (link, outgoing, to_instance) = ParentLink::new();
    let host = Host::new(&setup, shared.pack.clone(), link);
    let instance = match shared.spare.lock().await.take() {
        Some(spare) => Instance::from_spare(shared, spare, host),
        None => Instance::new(shared, host),
    };
    // If the stream breaks, there is nobody left to tell.
    let _ = SandboxStream { sender, receiver, outgoing, to_instance }.serve(shared, instance).await;
    // Now it gets the slot that has just been reset, whose pages are still mapped.
    if let Ok(mut spare) = shared.spare.try_lock()
        && spare.is_none()
    {
        *spare = Spare::new(shared).await.ok();
    }
}

/// The stream, and the far ends of the instance's [`ParentLink`].
struct SandboxStream {
    sender: Sender<FromGuest>,
    receiver: Receiver<ToGuest>,
    outgoing: mpsc::Receiver<FromGuest>,
    to_instance: InstanceSender,
}

impl SandboxStream {
    async fn serve(mut self, shared: &Shared, instance: Instance<'_>) -> Result<(), CodecError> {
        self.sender.queue(&FromGuest::Ready)?;
        let cpu = instance.store.data().cpu.clone();
        let mut instance = Some(instance);
        // An interpreter's state, on its way in.
        let mut state = Vec::new();
        // What the session's VM has changed, for the next program only.
        let mut next_changes = None;
        while let Some(message) = self.receiver.receive().await? {
            let program = match message {
                ToGuest::Run(program) => program,
                ToGuest::Open(setup) => {
                    if let Some(instance) = &mut instance {
                        instance.store.data_mut().memory.set(setup.memory);
                    }
                    continue;
                }
                ToGuest::LinuxState(linux) => {
                    next_changes = Some(Arc::new(LinuxChanges::new(&linux, &shared.pack)));
                    continue;
                }
                other => {
                    self.to_instance.deliver(other);
                    continue;
                }
            };
            let changes = next_changes.take().unwrap_or_default();
            self.to_instance.forget_interrupt();
            let is_saving = program == Program::Save;
            let is_cell = program.is_cell();
            if program == Program::FindOpenFiles {
                self.report_open_files(instance.as_ref())?;
            }
            let before = cpu.used();
            let _running = shared.ticker.run();
            // Output waits while the instance runs, and goes in one write when it yields.
            let result = tokio::select! {
                biased;
                () = listen(&mut self.receiver, &self.to_instance, || cpu.used() - before) => Ok(Ending::Stopped),
                result = run(&mut instance, program, changes, &mut state) => result,
                error = forward(&mut self.outgoing, &mut self.sender) => return Err(error),
            };
            queue_all(None, &mut self.outgoing, &mut self.sender)?;
            let mut ending = match result {
                Ok(ending) => ending,
                Err(Climb { need, reason }) => {
                    if let Some(need) = need {
                        self.sender.queue(&FromGuest::Need(need))?;
                    }
                    Ending::Escalate(reason)
                }
            };
            // As when a process exits. Nothing can rewind to before a cell that has ended so.
            if is_cell && matches!(ending, Ending::Code(_)) {
                for node in open_nodes(instance.as_ref()).into_iter().take(MAX_CLOSED_AT_EXIT) {
                    self.sender.queue(&FromGuest::File(file::Request::Close(node)))?;
                }
            }
            // The program is over, so no stop may cut this short.
            if let (Some(kept), Ending::Returned(_)) = (&mut instance, &ending)
                && let Err(error) = self.finish_program(kept, is_saving).await
            {
                ending = Ending::Failed(format!("{error:#}"));
            }
            let host = instance.as_mut().map(|instance| instance.store.data_mut());
            let peak_memory = host.as_ref().map_or(0, |host| host.memory.peak());
            if let (Some(host), Ending::Returned(_) | Ending::Escalate(_) | Ending::Stopped) =
                (host, &ending)
            {
                for piece in host.readings.take().chunks(MAX_CHUNK) {
                    self.sender.queue(&FromGuest::Readings(piece.into()))?;
                }
            }
            let exit = Exit { ending, cpu: cpu.used() - before, peak_memory };
            self.sender.send(&FromGuest::Ended(exit)).await?;
        }
        Ok(())
    }

    fn report_open_files(&mut self, instance: Option<&Instance<'_>>) -> Result<(), CodecError> {
        let ids: Vec<_> = open_nodes(instance).iter().map(|node| node.0.to_string()).collect();
        let ids = ids.join(" ");
        self.sender.queue(&FromGuest::Report(format!("open_files {}\n{ids}", ids.len()).into()))
    }

    /// Makes sure that the instance can come back to this point, and reports its state if asked.
    async fn finish_program(
        &mut self,
        instance: &mut Instance<'_>,
        is_saving: bool,
    ) -> wasmtime::Result<()> {
        if !is_saving {
            return instance.copy_if_needed().await;
        }
        let state = instance.copy().await?;
        let [head, tail] = state.encode_ends()?;
        let record = format!("state {}\n", head.len() + state.pages().len() + tail.len());
        for part in [record.as_bytes(), &head, state.pages(), &tail] {
            for piece in part.chunks(MAX_CHUNK) {
                self.sender.send(&FromGuest::Report(piece.into())).await?;
            }
        }
        Ok(())
    }
}

fn open_nodes(instance: Option<&Instance<'_>>) -> Vec<NodeId> {
    instance.map(|instance| instance.store.data().open_nodes()).unwrap_or_default()
}

/// Runs one program. `state` collects the pieces of an interpreter that is being loaded.
async fn run(
    slot: &mut Option<Instance<'_>>,
    program: Program,
    changes: Arc<LinuxChanges>,
    state: &mut Vec<u8>,
) -> Result<Ending, Climb> {
    const DONE: Ending = Ending::Returned(0);
    let result = async {
        let gone = || wasmtime::format_err!("the interpreter is gone");
        let instance = slot.as_mut().ok_or_else(gone)?;
        if program.is_cell() || matches!(program, Program::Python(_) | Program::JavaScript(..)) {
            instance.store.data_mut().set_no_input(program.declares_no_input());
        }
        match program {
            Program::Python(mut request) | Program::JavaScript(_, mut request) => {
                instance.store.data_mut().readings.replay_from(&mut request);
                return instance.call(request, changes).await.map(Ending::Code);
            }
            Program::Cell(request) | Program::CellOf(_, request) => {
                return instance.call_cell(request, changes).await.map(Ending::Returned);
            }
            Program::Rewind => *slot = Some(slot.take().ok_or_else(gone)?.rewind().await?),
            Program::Save | Program::FindOpenFiles => {}
            Program::FindDatabases => {
                // A file that cannot be read may be one too.
                let has_one = instance.store.data_mut().has_open_database().await.unwrap_or(true);
                return Ok(Ending::Returned(has_one.into()));
            }
            Program::Load(piece) if !piece.is_empty() => state.extend(piece),
            Program::Load(_) => {
                let state = State::decode(std::mem::take(state))?;
                *slot = Some(slot.take().ok_or_else(gone)?.load(state).await?);
            }
            _ => {
                let climb = Climb::new(Need::Process, "a native program needs a Linux kernel");
                return Err(Halt::Climb(climb).into());
            }
        }
        Ok(DONE)
    };
    result.await.or_else(|error| explain(&error, slot.as_ref()))
}

/// Returns why the instance stopped without returning.
fn explain(error: &wasmtime::Error, instance: Option<&Instance<'_>>) -> Result<Ending, Climb> {
    match (error.downcast_ref::<Halt>(), error.downcast_ref::<Trap>()) {
        (Some(Halt::Exit(status)), _) => Ok(Ending::Code(*status)),
        (Some(Halt::Climb(climb)), _) => Err(climb.clone()),
        _ if instance.is_some_and(|instance| instance.store.data().memory.was_refused()) => {
            Ok(Ending::OutOfMemory)
        }
        // What the program does on Linux is the answer, be that a crash or not.
        (_, Some(Trap::StackOverflow)) => {
            Err(Climb::new(Need::Memory, "deep recursion needs a larger stack"))
        }
        (_, Some(trap)) => Err(Climb::other(format!("the interpreter stopped on a {trap}"))),
        (None, None) => Ok(Ending::Failed(format!("{error:#}"))),
    }
}

/// Passes the parent's messages to the instance, until it says to stop or goes away.
pub async fn listen(
    receiver: &mut Receiver<ToGuest>,
    to_instance: &InstanceSender,
    cpu: impl Fn() -> Duration,
) {
    let mut was_interrupted = false;
    while let Ok(Some(message)) = receiver.receive().await {
        was_interrupted |= message == ToGuest::Interrupt;
        match message {
            ToGuest::Stop if was_interrupted => return grace_turns(receiver, to_instance).await,
            ToGuest::Stop => return,
            ToGuest::Measure => to_instance.send_to_parent(FromGuest::Cpu(cpu())).await,
            other => to_instance.deliver(other),
        }
    }
}

/// Goes on passing the parent's answers for [`GRACE_TURNS`].
async fn grace_turns(receiver: &mut Receiver<ToGuest>, to_instance: &InstanceSender) {
    for _ in 0..GRACE_TURNS {
        let deliver = async {
            while let Ok(Some(message)) = receiver.receive().await {
                to_instance.deliver(message);
            }
        };
        let _ = tokio::time::timeout(TURN, deliver).await;
    }
}

/// Passes on the instance's messages, for as long as the stream lasts.
pub async fn forward(
    outgoing: &mut mpsc::Receiver<FromGuest>,
    sender: &mut Sender<FromGuest>,
) -> CodecError {
    loop {
        let first = outgoing.recv().await;
        if let Err(error) = queue_all(first, outgoing, sender) {
            return error;
        }
        if let Err(error) = sender.flush().await {
            return error;
        }
    }
}

/// Queues `first` and all that is waiting, with neighbouring writes to one stream joined.
pub fn queue_all(
    first: Option<FromGuest>,
    outgoing: &mut mpsc::Receiver<FromGuest>,
    sender: &mut Sender<FromGuest>,
) -> Result<(), CodecError> {
    let mut held = first;
    while let Ok(next) = outgoing.try_recv() {
        match (&mut held, next) {
            (Some(FromGuest::Stdout(bytes)), FromGuest::Stdout(more))
            | (Some(FromGuest::Stderr(bytes)), FromGuest::Stderr(more))
                if bytes.len() + more.len() <= MAX_CHUNK =>
            {
                bytes.extend(more);
            }
            (_, next) => held.replace(next).map_or(Ok(()), |message| sender.queue(&message))?,
        }
    }
    held.map_or(Ok(()), |message| sender.queue(&message))
}
