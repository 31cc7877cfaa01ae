//! rung's own terminal, while it stands in for a job's.

use std::io;

use rung_api::{Error, Result};
use rung_scheduler::Window;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Returns the size of rung's terminal as it changes, or a usual one if it has none.
pub fn window() -> Result<watch::Receiver<Window>> {
    let changes = signal(SignalKind::window_change());
    let mut changes =
        changes.map_err(|error| Error::failed(format!("cannot catch signals: {error}")))?;
    let (sender, receiver) = watch::channel(size());
    tokio::spawn(
        async move { while changes.recv().await.is_some() && sender.send(size()).is_ok() {} },
    );
    Ok(receiver)
}

fn size() -> Window {
    let size = tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stdin())).ok();
    let size = size.filter(|size| size.ws_row > 0 && size.ws_col > 0);
    size.map_or(Window { rows: 24, columns: 80 }, |size| Window {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

/// Puts the terminal's settings back when it is dropped.
pub struct TerminalGuard(Termios);

impl TerminalGuard {
    /// Saves the terminal's settings. Returns `None` unless rung is in a terminal's foreground.
    pub fn new() -> Option<Self> {
        rustix::termios::tcgetpgrp(io::stdin())
            .ok()
            .filter(|group| *group == rustix::process::getpgrp())?;
        tcgetattr(io::stdin()).ok().map(Self)
    }

    /// Saves the settings and makes the terminal raw, so that every key goes to the job, Ctrl-C too.
    pub fn raw() -> Option<Self> {
        let guard = Self::new()?;
        let mut raw = guard.0.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw).ok().map(|()| guard)
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
