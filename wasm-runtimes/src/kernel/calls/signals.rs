//! The calls that send, catch, block and wait for signals.

use crate::kernel::signals::{MAX_SIGNAL, SignalInfo};
use crate::kernel::{Action, Errno, Pid, Process, ProcessMemory, Result};

impl Process {
    pub(super) fn sigaction(
        &self,
        memory: &mut ProcessMemory<'_>,
        signal: i32,
        new: u64,
        old: u64,
        mask_size: u64,
    ) -> Result<()> {
        check_mask_size(mask_size)?;
        let is_fixed = matches!(signal, libc::SIGKILL | libc::SIGSTOP);
        if !(1..=MAX_SIGNAL).contains(&signal) || (is_fixed && new != 0) {
            return Err(Errno::INVAL.into());
        }
        let before = self.signals.action(signal);
        if new != 0 {
            let [handler, flags, restorer, mask] = memory.words(new)?;
            self.signals.set_action(signal, Action { handler, flags, restorer, mask });
        }
        if old != 0 {
            memory
                .write_words(old, &[before.handler, before.flags, before.restorer, before.mask])?;
        }
        Ok(())
    }

    pub(super) fn sigprocmask(
        &self,
        memory: &mut ProcessMemory<'_>,
        how: i32,
        new: u64,
        old: u64,
        mask_size: u64,
    ) -> Result<()> {
        check_mask_size(mask_size)?;
        let before = self.signals.mask();
        if new != 0 {
            let [mask] = memory.words(new)?;
            self.signals.set_mask(match how {
                libc::SIG_BLOCK => before | mask,
                libc::SIG_UNBLOCK => before & !mask,
                libc::SIG_SETMASK => mask,
                _ => return Err(Errno::INVAL.into()),
            });
        }
        if old != 0 {
            memory.write_words(old, &[before])?;
        }
        Ok(())
    }

    pub(super) fn sigpending(
        &self,
        memory: &mut ProcessMemory<'_>,
        mask: u64,
        mask_size: u64,
    ) -> Result<()> {
        check_mask_size(mask_size)?;
        memory.write_words(mask, &[self.signals.held()])
    }

    pub(super) async fn sigsuspend(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        mask: u64,
        mask_size: u64,
    ) -> Result<u64> {
        check_mask_size(mask_size)?;
        let [mask] = memory.words(mask)?;
        self.signals.mask_during_call(mask);
        self.pause().await
    }

    pub(super) async fn pause(&mut self) -> Result<u64> {
        self.signals.caught().await;
        Err(Errno::INTR.into())
    }

    pub(super) fn kill(&self, pid: Pid, signal: i32, code: i32) -> Result<()> {
        let table = self.kernel.table.lock();
        let target = table.target(self.pid, pid)?;
        let info = SignalInfo { signal, code, source: self.pid, value: 0 };
        if !(0..=MAX_SIGNAL).contains(&signal) {
            // Linux looks for the process first.
            table.send(target, SignalInfo { signal: 0, ..info })?;
            return Err(Errno::INVAL.into());
        }
        table.send(target, info)
    }
}

/// Takes any new stack. Programs set one up for a stack overflow, which here climbs.
pub fn sigaltstack(memory: &mut ProcessMemory<'_>, old: u64) -> Result<()> {
    if old != 0 {
        memory.write_words(old, &[0, libc::SS_DISABLE.cast_unsigned().into(), 0])?;
    }
    Ok(())
}

fn check_mask_size(size: u64) -> Result<()> {
    if size != 8 {
        return Err(Errno::INVAL.into());
    }
    Ok(())
}
