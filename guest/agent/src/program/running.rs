//! The host's hold on a running program.

use std::sync::Arc;
use std::time::Duration;

use rung_wire::{Ending, Exit, FromGuest, Program, Window};
use tokio::sync::mpsc;

use super::process::Controls;
use super::run::Run;
use super::{Context, Events, Sandbox};
use crate::workspace::FileCalls;

/// How often a cell whose stream has closed is interrupted, and how many times before it is killed.
const INTERRUPT_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERRUPTS: u32 = 10;
/// The events of a detached program that are kept, before its output is held back.
const MAX_KEPT_EVENTS: usize = 256;

/// Controls one program, and takes its events. Dropping it abandons the program.
pub struct Running {
    controls: Arc<Controls>,
    events: mpsc::Receiver<FromGuest>,
}

impl Running {
    /// Starts `program`. Whatever happens, its last event is [`FromGuest::Ended`]. If nobody takes
    /// its events any longer, it is interrupted, and in the end killed.
    pub fn start(
        sandbox: Arc<Sandbox>,
        context: Arc<Context>,
        program: Program,
        replay_calls: Option<FileCalls>,
    ) -> Self {
        let controls = Arc::new(Controls::default());
        let (events, receiver) = mpsc::channel(1);
        let running = Self { controls: controls.clone(), events: receiver };
        tokio::spawn(async move {
            let run = Run {
                sandbox: &sandbox,
                context: &context,
                controls: &controls,
                events: &events,
                replay_calls,
            };
            let result = tokio::select! {
                result = run.carry_out(program) => result,
                never = end_if_abandoned(&events, &controls) => never,
            };
            let exit = result.unwrap_or_else(|error| exit_of(Ending::Failed(error.to_string())));
            let _ = events.send(FromGuest::Ended(exit)).await;
        });
        running
    }

    /// Waits for the program's next event. It is cancel-safe.
    pub async fn next_event(&mut self) -> Option<FromGuest> {
        self.events.recv().await
    }

    /// Lets the program go on, and end, while nobody takes its events.
    pub fn detach(self) -> Self {
        let Self { controls, mut events } = self;
        if events.max_capacity() == MAX_KEPT_EVENTS {
            return Self { controls, events };
        }
        let (sender, kept) = mpsc::channel(MAX_KEPT_EVENTS);
        tokio::spawn(async move {
            let keeping = async {
                while let Some(event) = events.recv().await
                    && sender.send(event).await.is_ok()
                {}
            };
            tokio::select! {
                () = keeping => {}
                () = sender.closed() => {}
            }
        });
        Self { controls, events: kept }
    }

    /// Kills the program and all that it started.
    pub fn stop(&self) {
        self.controls.stop.notify_one();
    }

    /// Sends SIGINT to the program's process group.
    pub fn interrupt(&self) {
        self.controls.interrupt.notify_one();
    }

    /// Has the program report its processor time.
    pub fn measure(&self) {
        self.controls.measure.notify_one();
    }

    pub fn resize(&self, window: Window) {
        self.controls.window.send_replace(Some(window));
    }
}

/// Returns the exit of a program that used nothing.
pub(super) fn exit_of(ending: Ending) -> Exit {
    Exit { ending, cpu: Duration::ZERO, peak_memory: 0 }
}

/// Ends the program once its stream has closed. It never returns.
async fn end_if_abandoned<T>(events: &Events, controls: &Controls) -> T {
    events.closed().await;
    for _ in 0..MAX_INTERRUPTS {
        controls.interrupt.notify_one();
        tokio::time::sleep(INTERRUPT_INTERVAL).await;
    }
    controls.stop.notify_one();
    std::future::pending().await
}
