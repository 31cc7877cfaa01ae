//! Counting what goes on in a session's VM without the turn, so that the holder of the turn can tell
//! whether it has the workspace to itself.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

/// The counts for one session.
#[derive(Default)]
pub(crate) struct VmActivity {
    counts: Mutex<Counts>,
    /// Held while a command's changes are on their way to the VM's `/tmp`.
    tmp_writing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Counts {
    /// Goes up when any activity begins or ends.
    uses: u64,
    /// Goes up when a command or a cell begins.
    processes_begun: u64,
    starting_commands: usize,
    running_cells: usize,
    file_requests: usize,
    wasm_cells: usize,
    waits_for_vm: usize,
    waits_for_command: usize,
}

/// A kind of work in or beside the VM.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    /// A command is being started. From then on the VM itself knows of it.
    Command,
    /// A cell runs in the VM.
    Cell,
    /// The agent reads or writes a file for a caller.
    FileRequest,
    /// A cell or a command runs in wasm, on the workspace that the VM has mounted.
    WasmCell,
    /// A command or a cell waits for the turn, and may have to start the VM.
    WaitForVm,
    /// Work that takes no turn waits until no command runs in wasm.
    WaitForCommand,
}

/// Counts one activity until it is dropped.
pub(crate) struct ActivityGuard {
    all: Arc<VmActivity>,
    activity: Activity,
}

impl Activity {
    fn uses_vm(self) -> bool {
        !matches!(self, Self::WasmCell | Self::WaitForVm | Self::WaitForCommand)
    }
}

impl VmActivity {
    pub fn begin(self: &Arc<Self>, activity: Activity) -> ActivityGuard {
        let mut counts = self.counts.lock();
        match activity {
            Activity::Command => counts.starting_commands += 1,
            Activity::Cell => counts.running_cells += 1,
            Activity::WasmCell => counts.wasm_cells += 1,
            Activity::WaitForVm => counts.waits_for_vm += 1,
            Activity::WaitForCommand => counts.waits_for_command += 1,
            Activity::FileRequest => counts.file_requests += 1,
        }
        counts.processes_begun += u64::from(matches!(activity, Activity::Command | Activity::Cell));
        counts.uses += u64::from(activity.uses_vm());
        ActivityGuard { all: self.clone(), activity }
    }

    /// Keeps new activities out of the VM until the guard is dropped, if there has been none since its
    /// [uses](Self::uses) were `since`, and none is under way.
    pub fn hold_for_tmp(&self, since: Option<u64>) -> Option<OwnedMutexGuard<()>> {
        let guard = self.tmp_writing.clone().try_lock_owned().ok()?;
        let counts = self.counts.lock();
        (Some(counts.uses) == since && counts.file_requests == 0).then_some(guard)
    }

    /// Waits until the VM's `/tmp` has all that commands in wasm have written. An activity that has
    /// [begun](Self::begin) calls this before it uses the VM.
    pub async fn wait_for_tmp(&self) {
        drop(self.tmp_writing.lock().await);
    }

    /// Returns a number that changes whenever the VM may have.
    pub fn uses(&self) -> u64 {
        self.counts.lock().uses
    }

    /// Returns how many commands and cells have begun in the VM, unless one is under way.
    pub fn processes_begun(&self) -> Option<u64> {
        let counts = self.counts.lock();
        (counts.starting_commands + counts.running_cells == 0).then_some(counts.processes_begun)
    }

    pub fn has_running_cells(&self) -> bool {
        self.counts.lock().running_cells > 0
    }

    pub fn is_vm_awaited(&self) -> bool {
        self.counts.lock().waits_for_vm > 0
    }

    pub fn is_command_awaited(&self) -> bool {
        self.counts.lock().waits_for_command > 0
    }

    pub fn has_wasm_cell(&self) -> bool {
        self.counts.lock().wasm_cells > 0
    }
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        let mut counts = self.all.counts.lock();
        match self.activity {
            Activity::Command => counts.starting_commands -= 1,
            Activity::Cell => counts.running_cells -= 1,
            Activity::WasmCell => counts.wasm_cells -= 1,
            Activity::WaitForVm => counts.waits_for_vm -= 1,
            Activity::WaitForCommand => counts.waits_for_command -= 1,
            Activity::FileRequest => counts.file_requests -= 1,
        }
        counts.uses += u64::from(self.activity.uses_vm());
    }
}
