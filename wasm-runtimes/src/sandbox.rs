//! One sandbox: an instance, and the stream on which the parent drives it.

use std::future::poll_fn;
use std::pin::pin;

use rung_wire::{
    CodecError, Ending, Exit, FromGuest, MAX_CHUNK, Program, Receiver, Sender, Stream, ToGuest,
};
use tokio::sync::mpsc;
use wasmtime::{Store, Trap, TypedFunc};

use crate::host::{Halt, Host, Link};
use crate::worker::Shared;

/// Serves one stream to its end.
pub async fn serve(shared: &Shared, stream: Stream) {
    let (sender, mut receiver) = rung_wire::split(stream);
    let Ok(Some(ToGuest::Open(setup))) = receiver.receive().await else { return };
    let (link, said, answers) = Link::new();
    let store = Host::store(shared.python.module().engine(), &setup, shared.pack.clone(), link);
    let parent = Parent { sender, receiver, said, answers };
    // If the stream breaks, there is nobody left to tell.
    let _ = Sandbox { shared, store, entry: None }.serve(parent).await;
}

struct Sandbox<'a> {
    shared: &'a Shared,
    store: Store<Host>,
    entry: Option<TypedFunc<u32, u32>>,
}

/// The stream, and the far ends of the instance's [`Link`].
struct Parent {
    sender: Sender<FromGuest>,
    receiver: Receiver<ToGuest>,
    said: mpsc::Receiver<FromGuest>,
    answers: mpsc::UnboundedSender<ToGuest>,
}

impl Sandbox<'_> {
    async fn serve(mut self, mut parent: Parent) -> Result<(), CodecError> {
        parent.sender.queue(&FromGuest::Ready)?;
        while let Some(message) = parent.receiver.receive().await? {
            let ToGuest::Run(program) = message else { continue };
            let before = self.store.data().cpu.used();
            let ending = {
                let Parent { sender, receiver, said, answers } = &mut parent;
                // Output waits while the instance runs, and goes in one write when it yields.
                tokio::select! {
                    biased;
                    () = listen(receiver, answers) => Ending::Stopped,
                    ending = self.run(program) => ending,
                    error = forward(said, sender) => return Err(error),
                }
            };
            let reusable = matches!(ending, Ending::Code(_));
            let host = self.store.data();
            let exit =
                Exit { ending, cpu: host.cpu.used() - before, peak_memory: host.memory.peak() };
            queue_all(None, &mut parent.said, &mut parent.sender)?;
            parent.sender.send(&FromGuest::Ended(exit)).await?;
            if !reusable {
                // Lets the channel send that before the instance's memory is reset.
                tokio::task::yield_now().await;
                break;
            }
        }
        Ok(())
    }

    async fn run(&mut self, program: Program) -> Ending {
        let Program::Python(request) = program else {
            return Ending::Escalate("a native program needs a Linux kernel".into());
        };
        let _running = self.shared.ticker.run();
        let cpu = self.store.data().cpu.clone();
        let result = {
            let mut call = pin!(self.call(request));
            poll_fn(|context| cpu.measure(|| call.as_mut().poll(context))).await
        };
        match result {
            Ok(status) => Ending::Code(status.to_le_bytes()[0]),
            Err(error) => self.explain(&error),
        }
    }

    async fn call(&mut self, request: Vec<u8>) -> wasmtime::Result<u32> {
        let store = &mut self.store;
        store.set_epoch_deadline(1);
        let entry = match &mut self.entry {
            Some(entry) => entry,
            empty => {
                let instance = self.shared.python.instantiate_async(&mut *store).await?;
                empty.insert(instance.get_typed_func(&mut *store, "rung_run")?)
            }
        };
        let size = u32::try_from(request.len())?;
        store.data_mut().request = request;
        entry.call_async(store, size).await
    }

    /// Why the instance stopped without returning.
    fn explain(&self, error: &wasmtime::Error) -> Ending {
        match (error.downcast_ref::<Halt>(), error.downcast_ref::<Trap>()) {
            (Some(Halt::Exit(status)), _) => Ending::Code(*status),
            (Some(Halt::Climb(reason)), _) => Ending::Escalate(reason.clone()),
            _ if self.store.data().memory.was_refused() => Ending::OutOfMemory,
            // What the program does on Linux is the answer, be that a crash or not.
            (_, Some(Trap::StackOverflow)) => {
                Ending::Escalate("deep recursion needs a larger stack".into())
            }
            (_, Some(trap)) => Ending::Escalate(format!("the interpreter stopped on a {trap}")),
            (None, None) => Ending::Failed(format!("{error:#}")),
        }
    }
}

/// Passes answers to the instance, until the parent says to stop or goes away.
async fn listen(receiver: &mut Receiver<ToGuest>, answers: &mpsc::UnboundedSender<ToGuest>) {
    while let Ok(Some(answer @ (ToGuest::File(_) | ToGuest::Stdin(_)))) = receiver.receive().await {
        let _ = answers.send(answer);
    }
}

/// Passes on what the instance says, for as long as the stream lasts.
async fn forward(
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
fn queue_all(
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
