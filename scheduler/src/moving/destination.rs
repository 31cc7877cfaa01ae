//! The VM that a context moves to, and how a try that went wrong is taken back there.

use rung_tiers::{ByteSize, Error, Result, Sandbox, Tier};
use tracing::warn;

use super::{Move, interruptible};
use crate::session::Vm;

/// The VM that a context moves to.
pub(crate) enum Destination<'a> {
    /// The session's VM, which others may be using. A try is taken back by ending its interpreter.
    Running(&'a mut Vm),
    /// A VM that is started for the move. Each try gets a new one, on the files as they were.
    New {
        tier: &'a dyn Tier,
        /// The memory that the next try's VM may use.
        memory: ByteSize,
        /// Whether the session has never had a VM.
        is_first: bool,
        /// The last try's VM.
        vm: Option<Box<Vm>>,
    },
}

impl Destination<'_> {
    /// Returns the VM of the present try.
    pub(super) fn vm(&mut self) -> Result<&mut Vm> {
        match self {
            Self::Running(vm) => Ok(vm),
            Self::New { vm, .. } => {
                vm.as_deref_mut().ok_or_else(|| Error::failed("no VM has started"))
            }
        }
    }

    /// Returns the memory of the next try's VM, if that can be chosen.
    pub(super) fn memory(&self) -> Option<ByteSize> {
        match self {
            Self::Running(_) => None,
            Self::New { memory, .. } => Some(*memory),
        }
    }

    pub(super) fn set_memory(&mut self, new: Option<ByteSize>) {
        if let (Self::New { memory, .. }, Some(new)) = (self, new) {
            *memory = new;
        }
    }
}

impl Move<'_, '_> {
    /// Takes back any earlier try, and returns the context with no interpreter.
    pub(super) async fn new_context(&mut self) -> Result<Sandbox> {
        let interrupts = self.attempts.interrupts.clone();
        let Destination::New { tier, memory, is_first, vm } = &mut self.destination else {
            return interruptible(interrupts, self.open_context(true)).await;
        };
        *vm = None;
        self.workspace.roll_back();
        self.workspace.checkpoint();
        *vm =
            Some(Vm::start(*tier, *memory, *is_first, self.workspace, self.attempts).await?.into());
        interruptible(interrupts, self.open_context(false)).await
    }

    /// Takes back the last try of a move that has failed.
    pub(super) async fn discard(&mut self) {
        if let Destination::New { vm, .. } = &mut self.destination {
            *vm = None;
            self.workspace.roll_back();
        } else if let Err(error) = self.open_context(true).await {
            warn!(error = error.message, "cannot end the interpreter of a failed move");
        }
    }

    async fn open_context(&mut self, may_have_interpreter: bool) -> Result<Sandbox> {
        let vm = self.destination.vm()?;
        let agent = vm.agent()?;
        let mut context = vm.serve_during(self.workspace, agent.open_context(&self.spec)).await?;
        if may_have_interpreter {
            vm.end_context(&mut context, self.workspace).await?;
        }
        Ok(context)
    }
}
