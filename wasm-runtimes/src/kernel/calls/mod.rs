//! The system calls that are not about files.

mod processes;
mod signals;
mod system;
mod time;

use libc::*;
use rung_wire::layout::USER_ID;

use super::{Call, Errno, Error, Pid, Process, ProcessMemory, Result, files, int};

impl Process {
    /// Makes any system call but `fork`, `execve` and `exit`. If a signal is to kill the process
    /// afterwards, it does not return.
    pub async fn syscall(&mut self, memory: &mut ProcessMemory<'_>, call: Call) -> Result<u64> {
        let result = self.dispatch(memory, call).await;
        let is_interrupted = (result.as_ref())
            .is_err_and(|error| matches!(error, Error::Interrupted | Error::Errno(Errno::INTR)));
        if !is_interrupted {
            self.signals.restore_mask();
        }
        if self.signals.has_fatal() && !matches!(result, Err(Error::Climb(_) | Error::Failed(_))) {
            if self.kernel.table.lock().is_adopted(self.pid) {
                return Err(Error::unsupported("a signal to the job's interpreter"));
            }
            self.signals.wake();
            return std::future::pending().await;
        }
        result
    }

    #[expect(non_upper_case_globals, reason = "the C library's names")]
    async fn dispatch(&mut self, memory: &mut ProcessMemory<'_>, call: Call) -> Result<u64> {
        let [a, b, c, d, e, _] = call.arguments;
        let done = |result: Result<()>| result.map(|()| 0);
        match call.number {
            SYS_getpid | SYS_gettid | SYS_set_tid_address => Ok(from_pid(self.pid)),
            SYS_getppid => self.kernel.table.lock().parent_of(self.pid).map(from_pid),
            SYS_getpgrp => self.kernel.table.lock().group_of(self.pid).map(from_pid),
            SYS_getpgid => self.kernel.table.lock().group_of(self.or_self(a)).map(from_pid),
            SYS_getsid => self.kernel.table.lock().session_of(self.or_self(a)).map(from_pid),
            SYS_setpgid => done(self.setpgid(a, b)),
            SYS_setsid => self.setsid(),
            SYS_wait4 => self.wait4(memory, int(a), b, int(c), d).await,
            SYS_waitid => done(self.waitid(memory, [a, b], c, int(d), e).await),
            SYS_getpriority => self.getpriority(a, b),
            SYS_setpriority => done(self.setpriority(a, b, int(c))),
            SYS_sched_yield => {
                self.kernel.scheduler.let_others_run().await;
                Ok(0)
            }

            SYS_rt_sigaction => done(self.sigaction(memory, int(a), b, c, d)),
            SYS_rt_sigprocmask => done(self.sigprocmask(memory, int(a), b, c, d)),
            SYS_rt_sigpending => done(self.sigpending(memory, a, b)),
            SYS_rt_sigsuspend => self.sigsuspend(memory, a, b).await,
            SYS_pause => self.pause().await,
            SYS_sigaltstack => done(signals::sigaltstack(memory, b)),
            SYS_kill => done(self.kill(int(a), int(b), SI_USER)),
            SYS_tkill if int(a) > 0 => done(self.kill(int(a), int(b), SI_TKILL)),
            SYS_tgkill if int(a) > 0 && a == b => done(self.kill(int(a), int(c), SI_TKILL)),

            SYS_clock_gettime => done(memory.write_timespec(b, self.read_clock(int(a))?)),
            SYS_clock_getres => done(self.clock_getres(memory, int(a), b)),
            SYS_gettimeofday => done(time::gettimeofday(memory, a, b)),
            SYS_time => time::time(memory, a),
            SYS_times => self.times(memory, a),
            SYS_getrusage => done(self.getrusage(memory, int(a), b)),
            SYS_nanosleep => done(self.sleep(memory, CLOCK_MONOTONIC, 0, a, b).await),
            SYS_clock_nanosleep => done(self.sleep(memory, int(a), int(b), c, d).await),
            SYS_alarm => Ok(self.alarm(int(a).cast_unsigned())),
            SYS_getitimer if int(a) == ITIMER_REAL => done(self.getitimer(memory, b)),
            SYS_setitimer if int(a) == ITIMER_REAL => done(self.setitimer(memory, b, c)),
            SYS_timer_create => done(self.timer_create(memory, int(a), b, c)),
            SYS_timer_settime if int(b) == 0 => done(self.timer_settime(memory, int(a), c, d)),
            SYS_timer_gettime => done(self.timer_gettime(memory, int(a), b)),
            SYS_timer_delete => done(self.timers.delete(int(a))),

            SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid => Ok(USER_ID.into()),
            SYS_getresuid | SYS_getresgid => done(system::write_ids(memory, [a, b, c])),
            SYS_getgroups if int(a) >= 0 => Ok(0),
            SYS_setuid | SYS_setgid if int(a) != -1 => done(system::set_ids(&[a])),
            SYS_setreuid | SYS_setregid => done(system::set_ids(&[a, b])),
            SYS_setresuid | SYS_setresgid => done(system::set_ids(&[a, b, c])),
            SYS_getrlimit => done(self.prlimit(memory, int(a), 0, b)),
            SYS_setrlimit => done(self.prlimit(memory, int(a), b, 0)),
            SYS_prlimit64 if self.or_self(a) == self.pid => {
                done(self.prlimit(memory, int(b), c, d))
            }
            SYS_uname => done(self.uname(memory, a)),
            SYS_sysinfo => done(self.sysinfo(memory, a)),
            SYS_sched_getaffinity if self.or_self(a) == self.pid => self.affinity(memory, b, c),
            SYS_getrandom => system::getrandom(memory, a, b, int(c)).await,
            // Only `/proc` and a core dump would show either.
            SYS_prctl if matches!(int(a), PR_SET_NAME | PR_SET_DUMPABLE) => Ok(0),

            _ => {
                self.check_not_left_running(call)?;
                files::syscall(self, memory, call).await
            }
        }
    }

    /// Reads a process id, for which zero means the caller.
    fn or_self(&self, argument: u64) -> Pid {
        Some(int(argument)).filter(|pid| *pid != 0).unwrap_or(self.pid)
    }
}

fn from_pid(pid: Pid) -> u64 {
    pid.cast_unsigned().into()
}
