//! rung's own terminal, while it stands in for a job's.

use std::io;

use rung_scheduler::{Error, Result, Window};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// The size of rung's terminal as it changes, or a usual one if it has none.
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
    size.map_or(Window { rows: 24, columns: 80 }, |it| Window {
        rows: it.ws_row,
        columns: it.ws_col,
    })
}

/// Passes every key to the job, Ctrl-C too, until it is dropped.
pub struct Raw(Termios);

impl Raw {
    /// `None` unless rung is in the foreground of a terminal.
    pub fn enter() -> Option<Self> {
        rustix::termios::tcgetpgrp(io::stdin())
            .ok()
            .filter(|it| *it == rustix::process::getpgrp())?;
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
