//! What ends a command before its work has: SIGTERM, a closed terminal, or output that nobody takes.

use std::io;
use std::sync::Arc;

use rung_api::{Error, Result};
use tokio::sync::watch;

use crate::signals::{self, SignalListener};

/// The status of a program that SIGPIPE killed.
const READER_GONE: u8 = 141;

/// Why a command must end.
#[derive(Clone)]
pub enum Cause {
    Signal(i32),
    Unwritable(Arc<io::Error>),
}

impl Cause {
    /// Returns the exit status, or the error that rung ends with.
    pub fn status(&self) -> Result<u8> {
        match self {
            Self::Signal(number) => Ok(signals::status_for(*number)),
            Self::Unwritable(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(READER_GONE),
            Self::Unwritable(error) => {
                Err(Error::failed(format!("cannot write the job's output: {error}")))
            }
        }
    }
}

/// Holds the first signal that comes up, or else the first other [`Cause`]. Clones share it.
#[derive(Clone, Default)]
pub struct Stop(Arc<watch::Sender<Option<Cause>>>);

impl Stop {
    /// Returns a `Stop` that SIGTERM raises, and SIGHUP unless that is ignored, as under `nohup`.
    pub fn on_signals() -> Result<Self> {
        let stop = Self::default();
        let hangup = Some(signals::HANGUP).filter(|number| !signals::is_ignored(*number));
        for number in hangup.into_iter().chain([signals::TERMINATE]) {
            let mut listener = SignalListener::new(number)?;
            let stop = stop.clone();
            tokio::spawn(async move {
                listener.next().await;
                stop.raise(Cause::Signal(number));
            });
        }
        Ok(stop)
    }

    pub fn raise(&self, cause: Cause) {
        self.0.send_modify(|held| {
            // A terminal that is closed may fail a write before its signal comes.
            if held.is_none()
                || matches!((&held, &cause), (Some(Cause::Unwritable(_)), Cause::Signal(_)))
            {
                *held = Some(cause);
            }
        });
    }

    pub fn cause(&self) -> Option<Cause> {
        self.0.borrow().clone()
    }

    pub fn is_raised(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub async fn raised(&self) {
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    /// Does `work`, or gives it up when the command must end.
    pub async fn unless_raised<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.raised() => None,
            done = work => Some(done),
        }
    }
}
