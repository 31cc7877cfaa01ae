//! The parent's side of a running child: killing it, reaping it, and saying how it ended.

use std::sync::Arc;
use std::time::Duration;

use rung_jail::Cgroup;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tracing::Instrument;

use super::Role;
use crate::{Error, Hint, Layer, printable};

/// The bytes of a child's stderr, or of a guest's console, that are kept for an error message.
const STDERR_TAIL: usize = 2048;
/// The bytes of a child's stderr that are logged, so that a hostile child cannot flood the log.
const MAX_LOGGED: usize = 256 << 10;
/// How long a child that has closed its channel may take to exit by itself.
const EXIT_GRACE: Duration = Duration::from_millis(500);
/// How long a child may take to end the processes that it has started.
const TERMINATE_TIMEOUT: Duration = Duration::from_secs(5);

/// A running child, in its jail. Dropping it kills the process.
pub struct Child {
    /// The layers that the child's jail lacks.
    pub weakened: Vec<Layer>,
    title: &'static str,
    pid: Option<u32>,
    kill: Arc<Notify>,
    /// The child's exit status and the end of its stderr, once it is gone.
    exit_report: watch::Receiver<Option<String>>,
}

impl Child {
    /// Hands `process` to a task that reaps it, and that keeps `running` until then.
    pub(super) fn supervise(
        role: Role,
        process: tokio::process::Child,
        cgroup: Option<Cgroup>,
        running: watch::Receiver<()>,
    ) -> Self {
        let pid = process.id();
        let kill = Arc::new(Notify::new());
        let (report_exit, exit_report) = watch::channel(None);
        let child =
            Self { weakened: Vec::new(), title: role.title, pid, kill: kill.clone(), exit_report };
        tracing::debug!(role = %role.name.to_string_lossy(), pid, "started a child process");
        // A child may serve many jobs, so its span is not inside that of the job which started it.
        let span =
            tracing::debug_span!(parent: None, "child", role = %role.name.to_string_lossy(), pid);
        let task = async move {
            let mut report = reap(process, &kill, role.forks).await;
            if cgroup.is_some_and(|cgroup| cgroup.ran_out_of_memory()) {
                tracing::warn!(role = %role.name.to_string_lossy(), pid, "a child went over its cgroup's memory limit");
                report += "\n  it went over its cgroup's memory limit";
            }
            report_exit.send_replace(Some(report));
            drop(running);
        };
        tokio::spawn(task.instrument(span));
        child
    }

    /// Kills the child, without waiting for it.
    pub fn kill(&self) {
        self.kill.notify_one();
    }

    /// Kills the child, and waits until it is gone.
    pub async fn end(&self) {
        self.kill_and_report().await;
    }

    /// Whether the child has exited, or does so within a moment.
    pub async fn ends_soon(&self) -> bool {
        timeout(EXIT_GRACE, self.exit_report.clone().wait_for(Option::is_some)).await.is_ok()
    }

    /// Returns the error for a child that has closed its channel.
    pub async fn lost(&self) -> Error {
        self.ends_soon().await;
        self.stop("stopped unexpectedly").await
    }

    /// Kills the child, and returns an error that says that it `did` something.
    pub async fn stop(&self, did: &str) -> Error {
        let report = self.kill_and_report().await;
        tracing::warn!(child = self.title, pid = self.pid, did, report, "lost a child process");
        Error::failed(format!("{} {did}{report}", self.title)).hint(Hint::RunDoctor)
    }

    async fn kill_and_report(&self) -> String {
        self.kill();
        let mut exit_report = self.exit_report.clone();
        let report = exit_report.wait_for(Option::is_some).await;
        report.ok().and_then(|report| report.clone()).unwrap_or_default()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Drains a child's stderr until it exits or must be killed, reaps it, and returns how it ended.
/// A child that `forks` is first asked to end its own processes.
async fn reap(mut process: tokio::process::Child, kill: &Notify, forks: bool) -> String {
    let mut tail = Vec::new();
    let mut stderr = process.stderr.take();
    let drain = async {
        let mut total: usize = 0;
        while let Some(stderr) = &mut stderr
            && let Ok(count @ 1..) = stderr.read_buf(&mut tail).await
        {
            if total < MAX_LOGGED {
                let news = &tail[tail.len() - count..];
                tracing::debug!(text = &*String::from_utf8_lossy(news), "a child wrote to stderr");
            }
            total = total.saturating_add(count);
            tail.drain(..tail.len().saturating_sub(STDERR_TAIL));
            tail.reserve(STDERR_TAIL);
        }
    };
    let status = tokio::select! {
        status = async { drain.await; process.wait().await } => status.ok(),
        () = kill.notified() => None,
    };
    if forks && let Some(pid) = process.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process(pid, Signal::TERM);
        let _ = timeout(TERMINATE_TIMEOUT, process.wait()).await;
    }
    let _ = process.kill().await;
    tracing::debug!(status = status.map(tracing::field::display), "a child process is gone");

    let text = String::from_utf8_lossy(&tail);
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let mut report = status.map(|status| format!(" ({status})")).unwrap_or_default();
    report.extend(lines.map(|line| format!("\n  {}", printable(line.trim_end(), STDERR_TAIL))));
    report
}
