//! One sandbox: an instance, and the stream on which the parent drives it.

use std::time::Duration;

use rung_wire::{
    CodecError, Ending, Exit, FromGuest, MAX_CHUNK, Program, Receiver, Sender, Stream, ToGuest,
};
use tokio::sync::mpsc;
use wasmtime::Trap;

use crate::host::{Ear, Halt, Host, Link};
use crate::instance::{Instance, Spare};
use crate::state::State;
use crate::worker::Shared;

/// The turns that an interrupted cell still gets after a stop. If the thread was held up, the two
/// arrive together, and the cell has had no chance to end in a way that spares its session.
const LAST_TURNS: u32 = 20;
const TURN: Duration = Duration::from_millis(10);

/// Serves one stream to its end.
pub async fn serve(shared: &Shared, stream: Stream) {
    let (sender, mut receiver) = rung_wire::split(stream);
    let Ok(Some(ToGuest::Open(setup))) = receiver.receive().await else { return };
    let (link, said, ear) = Link::new();
    let host = Host::new(&setup, shared.pack.clone(), link);
    let instance = match shared.spare.lock().await.take() {
        Some(spare) => Instance::from_spare(shared, spare, host),
        None => Instance::new(shared, host),
    };
    // If the stream breaks, there is nobody left to tell.
    let _ = Parent { sender, receiver, said, ear }.serve(shared, instance).await;
    // Now it gets the slot that has just been reset, whose pages are still mapped.
    if let Ok(mut spare) = shared.spare.try_lock()
        && spare.is_none()
    {
        *spare = Spare::new(shared).await.ok();
    }
}

/// The stream, and the far ends of the instance's [`Link`].
struct Parent {
    sender: Sender<FromGuest>,
    receiver: Receiver<ToGuest>,
    said: mpsc::Receiver<FromGuest>,
    ear: Ear,
}

impl Parent {
    async fn serve(mut self, shared: &Shared, instance: Instance<'_>) -> Result<(), CodecError> {
        self.sender.queue(&FromGuest::Ready)?;
        let cpu = instance.store.data().cpu.clone();
        let mut instance = Some(instance);
        // An interpreter's state, on its way in.
        let mut state = Vec::new();
        while let Some(message) = self.receiver.receive().await? {
            if let (ToGuest::Open(setup), Some(instance)) = (&message, &mut instance) {
                instance.store.data_mut().memory.set(setup.memory);
            }
            let ToGuest::Run(program) = message else {
                self.ear.hear(message);
                continue;
            };
            self.ear.forget_interrupt();
            let is_saving = program == Program::Save;
            let (before, _running) = (cpu.used(), shared.ticker.run());
            // Output waits while the instance runs, and goes in one write when it yields.
            let mut ending = tokio::select! {
                biased;
                () = listen(&mut self.receiver, &self.ear, || cpu.used() - before) => Ending::Stopped,
                ending = run(&mut instance, program, &mut state) => ending,
                error = forward(&mut self.said, &mut self.sender) => return Err(error),
            };
            queue_all(None, &mut self.said, &mut self.sender)?;
            // The program is over, so no stop may cut this short.
            if let (Some(kept), Ending::Returned(_)) = (&mut instance, &ending)
                && let Err(error) = self.wind_up(kept, is_saving).await
            {
                ending = Ending::Failed(format!("{error:#}"));
            }
            let host = instance.as_mut().map(|instance| instance.store.data_mut());
            let peak_memory = host.as_ref().map_or(0, |host| host.memory.peak());
            if let (Some(host), Ending::Returned(_) | Ending::Escalate(_)) = (host, &ending) {
                for piece in host.readings.take().chunks(MAX_CHUNK) {
                    self.sender.queue(&FromGuest::Readings(piece.into()))?;
                }
            }
            let exit = Exit { ending, cpu: cpu.used() - before, peak_memory };
            self.sender.send(&FromGuest::Ended(exit)).await?;
        }
        Ok(())
    }

    /// Makes sure that the instance can come back to this point, and reports its state if asked.
    async fn wind_up(
        &mut self,
        instance: &mut Instance<'_>,
        is_saving: bool,
    ) -> wasmtime::Result<()> {
        if !is_saving {
            return instance.settle().await;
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

async fn run(slot: &mut Option<Instance<'_>>, program: Program, state: &mut Vec<u8>) -> Ending {
    const DONE: Ending = Ending::Returned(0);
    let result = async {
        let gone = || wasmtime::format_err!("the interpreter is gone");
        let instance = slot.as_mut().ok_or_else(gone)?;
        match program {
            Program::Python(request) | Program::JavaScript(_, request) => {
                return instance.call(request).await.map(Ending::Code);
            }
            Program::Cell(request) | Program::CellOf(_, request) => {
                return instance.call_cell(request).await.map(Ending::Returned);
            }
            Program::Rewind => *slot = Some(slot.take().ok_or_else(gone)?.rewind().await?),
            Program::Save => {}
            Program::Load(piece) if !piece.is_empty() => state.extend(piece),
            Program::Load(_) => {
                let state = State::decode(std::mem::take(state))?;
                *slot = Some(slot.take().ok_or_else(gone)?.load(state).await?);
            }
            _ => return Ok(Ending::Escalate("a native program needs a Linux kernel".into())),
        }
        Ok(DONE)
    };
    result.await.unwrap_or_else(|error| explain(&error, slot.as_ref()))
}

/// Why the instance stopped without returning.
fn explain(error: &wasmtime::Error, instance: Option<&Instance<'_>>) -> Ending {
    match (error.downcast_ref::<Halt>(), error.downcast_ref::<Trap>()) {
        (Some(Halt::Exit(status)), _) => Ending::Code(*status),
        (Some(Halt::Climb(reason)), _) => Ending::Escalate(reason.clone()),
        _ if instance.is_some_and(|it| it.store.data().memory.was_refused()) => Ending::OutOfMemory,
        // What the program does on Linux is the answer, be that a crash or not.
        (_, Some(Trap::StackOverflow)) => {
            Ending::Escalate("deep recursion needs a larger stack".into())
        }
        (_, Some(trap)) => Ending::Escalate(format!("the interpreter stopped on a {trap}")),
        (None, None) => Ending::Failed(format!("{error:#}")),
    }
}

/// Passes the parent's words to the instance, until it says to stop or goes away.
pub async fn listen(receiver: &mut Receiver<ToGuest>, ear: &Ear, cpu: impl Fn() -> Duration) {
    let mut was_interrupted = false;
    while let Ok(Some(message)) = receiver.receive().await {
        was_interrupted |= message == ToGuest::Interrupt;
        match message {
            ToGuest::Stop if was_interrupted => return last_turns(receiver, ear).await,
            ToGuest::Stop => return,
            ToGuest::Measure => ear.answer(FromGuest::Cpu(cpu())).await,
            other => ear.hear(other),
        }
    }
}

/// Goes on passing the parent's answers for [`LAST_TURNS`].
async fn last_turns(receiver: &mut Receiver<ToGuest>, ear: &Ear) {
    for _ in 0..LAST_TURNS {
        let hear = async {
            while let Ok(Some(message)) = receiver.receive().await {
                ear.hear(message);
            }
        };
        let _ = tokio::time::timeout(TURN, hear).await;
    }
}

/// Passes on what the instance says, for as long as the stream lasts.
pub async fn forward(
    said: &mut mpsc::Receiver<FromGuest>,
    sender: &mut Sender<FromGuest>,
) -> CodecError {
    loop {
        let first = said.recv().await;
        if let Err(error) = queue_all(first, said, sender) {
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
    said: &mut mpsc::Receiver<FromGuest>,
    sender: &mut Sender<FromGuest>,
) -> Result<(), CodecError> {
    let mut held = first;
    while let Ok(next) = said.try_recv() {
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
