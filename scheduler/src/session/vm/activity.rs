//! Counting what goes on in a session's VM without the turn, so that the holder of the turn can tell
//! whether it has the workspace to itself.

use std::sync::Arc;

use parking_lot::Mutex;

/// The counts for one session.
#[derive(Default)]
pub(crate) struct VmActivity(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    /// Goes up when any activity begins or ends.
    uses: u64,
    /// Goes up when a command or a cell begins.
    processes_begun: u64,
    starting_commands: usize,
    running_cells: usize,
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
    counts: Arc<VmActivity>,
    activity: Activity,
}

impl Activity {
    fn uses_vm(self) -> bool {
        !matches!(self, Self::WasmCell | Self::WaitForVm | Self::WaitForCommand)
    }
}

impl VmActivity {
    pub fn begin(self: &Arc<Self>, activity: Activity) -> ActivityGuard {
        let mut counts = self.0.lock();
        match activity {
            Activity::Command => counts.starting_commands += 1,
            Activity::Cell => counts.running_cells += 1,
            Activity::WasmCell => counts.wasm_cells += 1,
            Activity::WaitForVm => counts.waits_for_vm += 1,
            Activity::WaitForCommand => counts.waits_for_command += 1,
            Activity::FileRequest => {}
        }
        counts.processes_begun += u64::from(matches!(activity, Activity::Command | Activity::Cell));
        counts.uses += u64::from(activity.uses_vm());
        ActivityGuard { counts: self.clone(), activity }
    }

    /// Returns a number that changes whenever the VM may have.
    pub fn uses(&self) -> u64 {
        self.0.lock().uses
    }

    /// Returns how many commands and cells have begun in the VM, unless one is under way.
    pub fn processes_begun(&self) -> Option<u64> {
        let counts = self.0.lock();
        (counts.starting_commands + counts.running_cells == 0).then_some(counts.processes_begun)
    }

    pub fn has_running_cells(&self) -> bool {
        self.0.lock().running_cells > 0
    }

    pub fn is_vm_awaited(&self) -> bool {
        self.0.lock().waits_for_vm > 0
    }

    pub fn is_command_awaited(&self) -> bool {
        self.0.lock().waits_for_command > 0
    }

    pub fn has_wasm_cell(&self) -> bool {
        self.0.lock().wasm_cells > 0
    }
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        let mut counts = self.counts.0.lock();
        match self.activity {
            Activity::Command => counts.starting_commands -= 1,
            Activity::Cell => counts.running_cells -= 1,
            Activity::WasmCell => counts.wasm_cells -= 1,
            Activity::WaitForVm => counts.waits_for_vm -= 1,
            Activity::WaitForCommand => counts.waits_for_command -= 1,
            Activity::FileRequest => {}
        }
        counts.uses += u64::from(self.activity.uses_vm());
    }
}
