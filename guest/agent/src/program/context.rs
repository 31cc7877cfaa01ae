//! Contexts. Each runs one program at a time, and keeps an interpreter from one cell to the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rung_wire::agent::ContextOptions;
use rung_wire::layout::SHELL_RUNNER;
use rung_wire::{Caller, Program};
use rustix::process::Pid;
use tokio::sync::mpsc;

use super::Running;
use super::limiter::ProcessGroup;
use super::process::Process;
use crate::workspace::ReplayView;

/// The contexts of one sandbox.
#[derive(Default)]
pub struct Contexts {
    /// The context of the sandbox's first stream.
    main: Arc<Context>,
    further: Mutex<BTreeMap<String, Arc<Context>>>,
}

pub struct Context {
    /// How the next interpreter starts.
    pub(super) options: Mutex<ContextOptions>,
    /// Locked for as long as a program runs.
    pub(super) state: tokio::sync::Mutex<ContextState>,
    /// The files that the interpreter sees in place of the sandbox's, during a replay.
    pub(super) replay: Mutex<Option<Arc<ReplayView>>>,
    /// The process id of the last interpreter, which can be read while a program has the `state`.
    pub(super) leader: Mutex<Option<Pid>>,
    /// A program that has outlasted its stream, and any that was waiting for its end.
    pub detached: Mutex<Option<(Running, Option<Program>)>>,
    input_sender: mpsc::UnboundedSender<Vec<u8>>,
    open_streams: AtomicUsize,
}

/// What one of a context's programs leaves to the next.
pub(super) struct ContextState {
    /// The host's answers about input.
    pub input: mpsc::UnboundedReceiver<Vec<u8>>,
    /// The interpreter that waits for a request.
    pub interpreter: Option<Interpreter>,
    /// The sandbox's count of setups when the last program ran.
    pub setup_count: u64,
}

/// A program's main process, and the group of all that it has started.
pub(super) struct Interpreter {
    pub process: Process,
    pub group: ProcessGroup,
    /// The command line of an interpreter other than Python.
    pub words: Option<Vec<Vec<u8>>>,
}

/// An interpreter that waits for a cell.
pub(super) struct IdleInterpreter {
    pub id: i32,
    pub is_shell: bool,
}

/// Keeps a further context in the sandbox's table while its stream is open.
pub struct OpenContext(Arc<Context>);

impl Contexts {
    pub fn main(&self) -> Arc<Context> {
        self.main.clone()
    }

    /// Returns the further context that `options` name, which is made if it is new.
    pub fn open(&self, options: ContextOptions) -> OpenContext {
        let mut further = self.further.lock();
        further.retain(|_, context| !context.is_unused());
        let context = further.entry(options.id.clone()).or_default().clone();
        *context.options.lock() = options;
        context.open_streams.fetch_add(1, Relaxed);
        OpenContext(context)
    }

    pub fn has_further(&self) -> bool {
        !self.further.lock().is_empty()
    }

    /// Returns the caller that each interpreter stands for, by its process id. That of the sandbox's
    /// own context has no name.
    pub fn interpreters(&self) -> BTreeMap<i32, Option<Caller>> {
        let further = self.further.lock();
        let named =
            further.iter().map(|(id, context)| (context, Some(Caller::Context(id.clone()))));
        // A further context may have taken over the Python that the sandbox's own has prestarted.
        let all = [(&self.main, None)].into_iter().chain(named);
        all.filter_map(|(context, caller)| Some(((*context.leader.lock())?.as_raw_pid(), caller)))
            .collect()
    }

    pub(super) fn idle_interpreters(&self) -> Vec<IdleInterpreter> {
        let further = self.further.lock();
        let idle =
            |context: &Arc<Context>| context.state.try_lock().ok()?.interpreter.as_ref()?.idle();
        further.values().chain([&self.main]).filter_map(idle).collect()
    }
}

impl Default for Context {
    fn default() -> Self {
        let (input_sender, input) = mpsc::unbounded_channel();
        Self {
            options: Mutex::default(),
            state: ContextState { input, interpreter: None, setup_count: 0 }.into(),
            replay: Mutex::default(),
            leader: Mutex::default(),
            detached: Mutex::default(),
            input_sender,
            open_streams: AtomicUsize::new(0),
        }
    }
}

impl Context {
    /// Passes on the answer to a [`WantStdin`](rung_wire::FromGuest::WantStdin).
    pub fn feed(&self, bytes: Vec<u8>) {
        let _ = self.input_sender.send(bytes);
    }

    pub fn replay(&self) -> Option<Arc<ReplayView>> {
        self.replay.lock().clone()
    }

    /// Whether the context has no stream, no program, no interpreter and no replay.
    fn is_unused(&self) -> bool {
        self.open_streams.load(Relaxed) == 0
            && self.replay.lock().is_none()
            && self.detached.lock().is_none()
            && self.state.try_lock().is_ok_and(|state| state.interpreter.is_none())
    }
}

impl ContextState {
    pub fn drop_input(&mut self) {
        while self.input.try_recv().is_ok() {}
    }
}

impl Interpreter {
    pub fn idle(&self) -> Option<IdleInterpreter> {
        let is_shell =
            self.words.as_ref().is_some_and(|words| *words == SHELL_RUNNER.map(Vec::from));
        Some(IdleInterpreter { id: self.process.main.id()?.as_raw_pid(), is_shell })
    }
}

impl OpenContext {
    pub fn context(&self) -> &Arc<Context> {
        &self.0
    }
}

impl Drop for OpenContext {
    fn drop(&mut self) {
        self.0.open_streams.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(id: &str) -> ContextOptions {
        ContextOptions { id: id.into(), ..ContextOptions::default() }
    }

    #[test]
    fn a_context_is_kept_while_it_has_a_stream_or_a_program() {
        let contexts = Contexts::default();
        let with_stream = contexts.open(named("a"));
        let with_program = contexts.open(named("b")).context().clone();
        let _running = with_program.state.try_lock().unwrap();
        drop(contexts.open(named("c")));

        let again = contexts.open(ContextOptions { as_root: true, ..named("a") });
        assert!(Arc::ptr_eq(again.context(), with_stream.context()));
        assert!(with_stream.context().options.lock().as_root);
        assert!(contexts.further.lock().keys().eq(["a", "b"]));
    }
}
