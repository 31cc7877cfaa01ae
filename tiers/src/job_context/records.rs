//! The records of a session whose cells run at the same time.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rung_wire::Caller;

use super::{ActivityRecord, callers};

/// One record for each context that has work under way, and one for all else.
#[derive(Default)]
pub(super) struct Records(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// What a one-shot job, a command or an idle context has done. The next cell takes it over.
    shared: ActivityRecord,
    contexts: Vec<(Arc<str>, ActivityRecord)>,
}

impl Records {
    /// Gives `context` a record of its own, until that is [closed](Self::close).
    pub fn open(&self, context: &Arc<str>) {
        self.0.lock().contexts.push((context.clone(), ActivityRecord::default()));
    }

    /// Leaves what is still in the record of `context` to the next cell.
    pub fn close(&self, context: &str) {
        let mut table = self.0.lock();
        if let Some(index) = table.position(Some(context)) {
            let (_, rest) = table.contexts.swap_remove(index);
            table.shared.add(rest);
        }
    }

    /// Locks the record for what the present task does: that of its connection's caller, if it has one.
    pub fn lock(&self) -> MappedMutexGuard<'_, ActivityRecord> {
        let context = match callers::current() {
            Some(Caller::Context(id)) => Some(id),
            Some(Caller::Other) | None => None,
        };
        MutexGuard::map(self.0.lock(), |table| match table.position(context.as_deref()) {
            Some(index) => &mut table.contexts[index].1,
            None => &mut table.shared,
        })
    }

    /// Locks the record of `context`, which first takes over the shared one.
    pub fn lock_for(&self, context: Option<&str>) -> MappedMutexGuard<'_, ActivityRecord> {
        MutexGuard::map(self.0.lock(), |table| {
            let Some(index) = table.position(context) else { return &mut table.shared };
            let own = &mut table.contexts[index].1;
            own.add(std::mem::take(&mut table.shared));
            own
        })
    }

    /// Returns the warnings for `context` that no earlier call has returned.
    pub fn new_warnings(&self, context: Option<&str>) -> Vec<String> {
        let table = &mut *self.0.lock();
        let Some(index) = table.position(context) else { return table.shared.new_warnings() };
        let own = &mut table.contexts[index].1;
        own.take_warnings_from(&mut table.shared);
        own.new_warnings()
    }
}

impl Table {
    fn position(&self, context: Option<&str>) -> Option<usize> {
        self.contexts.iter().position(|(id, _)| Some(&**id) == context)
    }
}
