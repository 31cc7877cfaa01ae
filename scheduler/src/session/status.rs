//! The states of a session and of its VM, which any task can read without waiting for the turn.

use rung_tiers::{AgentClient, ByteSize, TierName};

/// A session's state, as its callers see it.
pub(crate) struct SessionStatus {
    pub phase: Phase,
    pub vm: VmStatus,
    /// Counts the VMs that the session has had, and so tells the present one from those before.
    pub vm_number: u64,
    /// The Linux tier once the session has used it, or if it must start there; else the lower tier.
    pub tier: TierName,
    /// Whether `tier` is the Linux tier.
    pub is_in_linux: bool,
    /// Whether the session has ever had a sandbox.
    pub has_started: bool,
    /// The bytes of the host's memory that the contexts in wasm take, once a cell has run.
    pub wasm_memory: Option<u64>,
    /// The memory that the VM may use, if that is more than the policy's.
    pub linux_memory: Option<ByteSize>,
    /// The memory that a VM would get if it started now, once a cell has run.
    pub memory_for_vm: Option<ByteSize>,
    /// Whether the contexts in wasm may stay there when the VM starts.
    pub has_room_beside_vm: bool,
    /// Whether a sandbox has died between cells, and nobody has asked since.
    pub has_lost_sandbox: bool,
}

/// Whether a session takes cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    /// A cell has been handed over to another cluster worker, and no later cell may overtake it.
    HandingOver,
    /// The session has been ended or paused.
    Ended,
}

/// The life of a session's VM, or of its sandbox on another Linux tier.
pub(crate) enum VmStatus {
    /// Nothing has needed Linux yet, so `/tmp` is part of the workspace.
    NotStarted,
    /// The VM takes requests through this client.
    Running(AgentClient),
    /// The VM has been saved or restored, and has no client yet.
    Disconnected,
    /// The VM has died, with its `/tmp`. The next need starts another.
    Lost,
    /// The session was resumed without the VM that it had. The next need starts another.
    Discarded,
}

/// The way to a running VM.
pub(crate) struct VmLink {
    pub agent: AgentClient,
    /// See [`SessionStatus::vm_number`].
    pub number: u64,
}

impl SessionStatus {
    pub fn new(tier: TierName, is_in_linux: bool) -> Self {
        Self {
            phase: Phase::Open,
            vm: VmStatus::NotStarted,
            vm_number: 0,
            tier,
            is_in_linux,
            has_started: false,
            wasm_memory: None,
            linux_memory: None,
            memory_for_vm: None,
            has_room_beside_vm: true,
            has_lost_sandbox: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// Whether the session has had a VM since it was made or resumed.
    pub fn has_vm(&self) -> bool {
        !matches!(self.vm, VmStatus::NotStarted | VmStatus::Discarded)
    }

    /// Whether the session has ever had a VM, which then took `/tmp` over.
    pub fn has_used_linux(&self) -> bool {
        !matches!(self.vm, VmStatus::NotStarted)
    }

    /// Returns the way to the VM, if that takes requests now.
    pub fn vm_link(&self) -> Option<VmLink> {
        match &self.vm {
            VmStatus::Running(agent) if agent.is_open() => {
                Some(VmLink { agent: agent.clone(), number: self.vm_number })
            }
            _ => None,
        }
    }
}
