//! What a session counts against its key's and its server's memory.
//!
//! A session's VM and its contexts in wasm may each use the policy's `memory`. A turn is admitted for
//! one of the two. What it needs of the other is never waited for: the memory of idle sessions does not
//! come free by itself, so a server that is full of VMs would stop.

use super::turns::Turn;
use super::{Admitted, Phase, ServerSession, State};
use crate::admission::Reservation;
use crate::{App, Key, Result};

/// What a session in wasm is taken to hold, beside what its code has allocated.
pub const WASM_OVERHEAD: u64 = 2 << 20;

impl Admitted {
    /// Counts a VM that is about to start. If there is no room for it beside the contexts in wasm, they
    /// will climb into it. It is refused only if the key or the server is past its limit already.
    pub(crate) fn reserve_for_vm(&self) -> Result<()> {
        if self.has_vm() {
            return Ok(());
        }
        let (app, key) = self.turn.session.app_and_key()?;
        let wanted = self.memory_with_vm();
        let reserved = self.turn.grow_to(wanted, |lacking| app.admission.reserve(&key, lacking));
        self.set_room_beside_vm(reserved.is_ok());
        if reserved.is_ok() {
            return Ok(());
        }
        // The contexts are in both places while they climb.
        self.turn.grow_to(wanted, |lacking| {
            let mut reservation = app.admission.reserve(&key, 0)?;
            reservation.set(lacking);
            Ok(reservation)
        })
    }

    /// Reserves what the contexts in wasm may grow to beside a VM, and returns whether there was room.
    pub(crate) fn reserve_for_wasm(&self) -> bool {
        if !self.has_vm() {
            // The cell may climb, and so start a VM beside the other contexts.
            self.set_room_beside_vm(self.has_room_for_vm());
            return true;
        }
        let limit = self.memory_limit();
        let wanted = self.linux_memory().unwrap_or(limit).saturating_add(limit);
        let grown = self.turn.grow_to(wanted, |lacking| {
            let (app, key) = self.turn.session.app_and_key()?;
            app.admission.reserve(&key, lacking)
        });
        grown.is_ok()
    }

    fn has_room_for_vm(&self) -> bool {
        let lacking = self.turn.lacking(self.memory_with_vm(), &self.turn.extra.lock());
        let Ok((app, key)) = self.turn.session.app_and_key() else { return false };
        lacking == 0 || app.admission.reserve(&key, lacking).is_ok()
    }

    /// Returns what the session would hold with a VM beside its contexts in wasm.
    fn memory_with_vm(&self) -> u64 {
        let in_vm = self.memory_for_vm().unwrap_or_else(|| self.memory_limit());
        in_vm.saturating_add(self.memory().unwrap_or(0))
    }

    fn memory_limit(&self) -> u64 {
        self.turn.session.state().label.policy.memory.0
    }
}

impl Turn {
    /// Has `reserve` take what the session lacks of `wanted` bytes, until the turn ends.
    fn grow_to(&self, wanted: u64, reserve: impl FnOnce(u64) -> Result<Reservation>) -> Result<()> {
        let mut extra = self.extra.lock();
        if let lacking @ 1.. = self.lacking(wanted, &extra) {
            extra.push(reserve(lacking)?);
        }
        Ok(())
    }

    /// Returns how much less than `wanted` the session holds, with the turn's `extra` reservations.
    fn lacking(&self, wanted: u64, extra: &[Reservation]) -> u64 {
        let held = self.session.state().reserved_bytes()
            + self.permit.memory()
            + extra.iter().map(Reservation::bytes).sum::<u64>();
        wanted.saturating_sub(held)
    }
}

impl ServerSession {
    /// Reserves what this session last held, for a fork of it.
    pub(super) fn reserve_for_fork(&self, app: &App, key: &Key) -> Result<Reservation> {
        let held = self.state().label.memory;
        app.admission.reserve(key, held)
    }

    /// Reserves what this session last held, for its resume. A session that had gone past all that its
    /// key may have is resumed if there is room for that much.
    pub(super) fn reserve_for_resume(&self, app: &App, key: &Key) -> Result<Reservation> {
        let held = self.state().label.memory;
        let limit = self.state().label.policy.memory.0;
        let required = held.min(app.admission.most_memory(key).0.max(limit));
        let mut reservation = app.admission.reserve(key, required)?;
        reservation.set(held);
        Ok(reservation)
    }
}

impl State {
    /// Returns what the session holds between its turns.
    pub(super) fn reserved_bytes(&self) -> u64 {
        match &self.phase {
            Phase::Live(_, reservation) => reservation.bytes(),
            Phase::Paused(_) | Phase::Removed => 0,
        }
    }

    /// Brings the session's reservation up to what its VM and its contexts in wasm hold.
    pub(super) fn count_memory(&mut self) {
        let Phase::Live(handle, reservation) = &mut self.phase else { return };
        let label = &mut self.label;
        // A VM's commands can fill its memory at any time.
        let in_vm = handle.has_vm().then(|| handle.linux_memory().unwrap_or(label.policy.memory.0));
        label.memory = match handle.memory() {
            Some(in_wasm) => in_wasm.saturating_add(in_vm.unwrap_or(WASM_OVERHEAD)),
            // A fork or a resumed session may know its size only once a cell has run.
            None => label.memory.max(in_vm.unwrap_or(0)),
        };
        reservation.set(label.memory);
    }
}
