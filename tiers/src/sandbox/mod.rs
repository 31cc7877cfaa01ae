//! Driving one sandbox, whatever its tier.

mod agent_client;
mod run;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::{FromGuest, Receiver, Sender, ToGuest};
use tokio::time::timeout;

pub use self::agent_client::{AgentClient, AgentStream, Refusal, Tunnel};
pub use self::run::{Limits, Ran};
use crate::child::Link;
use crate::saved_sandbox::Kind;
use crate::{Backend, Error, Layer, Result, SavedSandbox, Shape, vm, wasi, wasm};

/// A fresh place to run programs in. Dropping it ends them.
pub struct Sandbox {
    sender: Sender<ToGuest>,
    receiver: Receiver<FromGuest>,
    link: Arc<Link>,
    home: Home,
    was_killed: bool,
}

/// What a sandbox stands on.
pub(crate) enum Home {
    Wasm(Arc<wasm::Runtime>),
    /// A process that has one WASI program.
    Wasi,
    Vm(Box<vm::Guest>),
}

impl Sandbox {
    /// Opens its stream, on which nothing has been said yet.
    pub(crate) async fn new(link: Arc<Link>, home: Home) -> Result<Self> {
        let Ok(stream) = link.channel.open().await else { return Err(link.child.lost().await) };
        let (sender, receiver) = rung_wire::split(stream);
        Ok(Self { sender, receiver, link, home, was_killed: false })
    }

    /// The error for a stream that has broken. A wasm worker that lives on keeps its other sandboxes.
    async fn lost(&mut self) -> Error {
        self.was_killed = true;
        let link = self.link.clone();
        let is_shared = matches!(self.home, Home::Wasm(_));
        if is_shared && !link.child.ends_soon().await && !link.channel.is_closed() {
            return Error::failed("the wasm worker dropped this sandbox");
        }
        link.child.lost().await
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    pub(crate) fn into_home(self) -> Home {
        self.home
    }

    pub(crate) fn queue(&mut self, message: &ToGuest) -> Result<()> {
        self.sender.queue(message).map_err(Error::denied)
    }

    /// Sends what is queued, between programs, and waits for `answer` if there is to be one.
    pub(crate) async fn await_answer(
        &mut self,
        answer: Option<FromGuest>,
        limit: Duration,
    ) -> Result<()> {
        let Self { sender, receiver, link, .. } = self;
        let answered = timeout(limit, async {
            sender.flush().await.ok()?;
            // A guest that parks asks its file requests again, once it is next told to run.
            while answer.is_some() && Some(receiver.receive().await.ok()??) != answer {}
            Some(())
        });
        match answered.await {
            Ok(Some(())) => Ok(()),
            Ok(None) => Err(link.child.lost().await),
            Err(_) => Err(link.child.stop(&format!("did not answer in {limit:?}")).await),
        }
    }

    /// What it runs on.
    pub fn backend(&self) -> Backend {
        match &self.home {
            Home::Wasm(_) | Home::Wasi => Backend::Wasmtime,
            Home::Vm(guest) => guest.base.backend(),
        }
    }

    /// Whether it can run another program.
    pub fn is_alive(&self) -> bool {
        !self.was_killed && !self.link.channel.is_closed()
    }

    /// The layers that its jail lacks.
    pub fn weakened(&self) -> &[Layer] {
        &self.link.child.weakened
    }

    /// Why the gateway last failed or refused it, if it has. pip shows either as a missing package.
    pub fn index_failure(&self) -> Option<Error> {
        let Home::Vm(guest) = &self.home else { return None };
        let refusal = |why| Error::denied(why).hint("declare them, or use --packages allow");
        let gateway = guest.gateway();
        gateway.last_failure().map(Into::into).or_else(|| gateway.refusal().map(refusal))
    }

    /// Tells it, before its next program, that its workspace has changed.
    pub fn forget_files(&mut self) -> Result<()> {
        self.queue(&ToGuest::Forget)
    }

    /// Saves it in `folder`, between programs. Gives it back too, unless it broke.
    pub async fn freeze(mut self, folder: &Path) -> (Result<SavedSandbox>, Option<Self>) {
        let (kind, parts) = match &self.home {
            Home::Wasm(runtime) => Kind::wasm(&runtime.parts, runtime.installed.as_ref()),
            Home::Wasi => return (Err(wasi::cannot_be_saved()), Some(self)),
            Home::Vm(guest) => match guest.base.machine() {
                Ok(machine) => {
                    (Kind::Vm(vm::Saved::of(&machine.spec).into()), machine.spec.parts())
                }
                Err(error) => return (Err(error), Some(self)),
            },
        };
        let (saved, sandbox) = if matches!(kind, Kind::Wasm(_)) {
            (wasm::save(&mut self, folder).await, Some(self))
        } else {
            vm::Guest::save(self, folder).await
        };
        let frozen =
            saved.map(|()| SavedSandbox { folder: folder.into(), shape: Shape(kind), parts });
        (frozen, sandbox.filter(Self::is_alive))
    }
}

/// A guest's text, made safe to show as part of one of rung's own lines.
pub(crate) fn printable(text: &str, length: usize) -> String {
    text.chars().take(length).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
