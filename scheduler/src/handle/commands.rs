//! A shared session's commands, once they have [started](super::starting), and its ports.

use rung_tiers::agent::{AgentRequest, CONTEXT_LABEL_PREFIX, Gauges, Listed, MAX_PIECE, Report};
use rung_tiers::{Errno, Result, Tunnel, Window, os_error, unanswered};

use super::{Follower, SessionHandle};

impl SessionHandle {
    /// Reads a command's output from a position, as far as that is kept; or else from now.
    pub async fn follow(&self, pid: u32, from: Option<u64>) -> Result<Follower> {
        if let Some(ended) = self.0.session.ended_commands.find(pid) {
            return Ok(Follower::of_ended(self, ended, from));
        }
        self.expect_commands()?;
        Follower::attach(self, AgentRequest::Follow(pid, from)).await
    }

    /// Returns the commands that are running, and the last that ended. It waits for a command in wasm,
    /// which climbs if that takes long.
    pub async fn commands(&self) -> Result<Vec<Listed>> {
        self.wait_for_placements().await;
        let mut in_vm = Vec::new();
        if self.has_vm() {
            let Report::Commands(all) = self.ask(AgentRequest::Commands).await? else {
                return Err(unanswered());
            };
            in_vm = all;
            in_vm.retain(|listed| !listed.command.label.starts_with(CONTEXT_LABEL_PREFIX));
        }
        Ok(self.0.session.ended_commands.list_among(in_vm))
    }

    /// Writes to a command's input, and waits until that has room.
    pub async fn write_input(&self, pid: u32, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(MAX_PIECE) {
            self.tell(AgentRequest::Input(pid, piece.into())).await?;
        }
        Ok(())
    }

    /// Ends a command's input.
    pub async fn close_input(&self, pid: u32) -> Result<()> {
        self.tell(AgentRequest::Input(pid, Vec::new())).await
    }

    /// Sends a signal to a command's process group.
    pub async fn signal(&self, pid: u32, signal: u8) -> Result<()> {
        self.tell(AgentRequest::Signal(pid, signal)).await
    }

    /// Resizes a command's terminal.
    pub async fn resize(&self, pid: u32, window: Window) -> Result<()> {
        self.tell(AgentRequest::Resize(pid, window)).await
    }

    /// Returns what the session uses. Of its contexts in wasm, only the memory is known.
    pub async fn gauges(&self) -> Result<Gauges> {
        let in_wasm = self.memory().unwrap_or(0);
        if self.expect_commands().is_err() {
            return Ok(Gauges { memory: in_wasm, ..Gauges::default() });
        }
        match self.ask(AgentRequest::Usage).await? {
            Report::Usage(gauges) => {
                Ok(Gauges { memory: gauges.memory.saturating_add(in_wasm), ..gauges })
            }
            _ => Err(unanswered()),
        }
    }

    /// Connects to a port of the VM's loopback interface.
    pub async fn connect(&self, port: u16) -> Result<Tunnel> {
        self.expect_commands().map_err(|_| os_error(Errno::ECONNREFUSED.0, ""))?;
        Ok(self.begin(AgentRequest::Connect(port)).await?.0.into_tunnel())
    }

    async fn tell(&self, request: AgentRequest) -> Result<()> {
        self.expect_commands()?;
        self.ask(request).await.map(drop)
    }

    /// Fails if the session has no VM and so no running commands. It does not start one to find that out.
    fn expect_commands(&self) -> Result<()> {
        self.has_vm().then_some(()).ok_or_else(|| os_error(Errno::ESRCH.0, ""))
    }
}
