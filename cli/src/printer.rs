//! rung's standard streams, passed to and from a job on threads of their own, so that a slow reader
//! holds up neither the job's deadline nor Ctrl-C.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use rung_scheduler::{Error, Event, Input, Result};
use tokio::sync::oneshot;

use crate::lines::Lines;

/// The status of a program that SIGPIPE killed.
const READER_GONE: u8 = 141;

/// The job's input. In the background there is none to be had from a terminal: reading would stop rung.
pub fn stdin() -> Input {
    if !io::stdin().is_terminal() {
        return Box::pin(tokio::io::stdin());
    }
    match rustix::termios::tcgetpgrp(io::stdin()) {
        Ok(group) if group != rustix::process::getpgrp() => Box::pin(tokio::io::empty()),
        // A read that the job has given up must not take the answer to a question.
        _ => Box::pin(Lines::new()),
    }
}

/// Takes what is to be printed. The job's output limit bounds what can wait.
pub struct Printer(mpsc::Sender<Work>);

enum Work {
    Print(Event),
    /// Says that all before it is printed, then waits until the receiver's sender is dropped.
    Hold(oneshot::Sender<()>, mpsc::Receiver<()>),
}

/// Tells how printing ended.
pub struct Printing(oneshot::Receiver<io::Result<()>>);

impl Printer {
    pub fn new() -> (Arc<Self>, Printing) {
        let (sender, events) = mpsc::channel();
        let (done, printing) = oneshot::channel();
        thread::spawn(move || done.send(events.into_iter().try_for_each(write)));
        (Self(sender).into(), Printing(printing))
    }

    pub fn print(&self, event: Event) {
        let _ = self.0.send(Work::Print(event));
    }

    /// Waits for the output so far, and prints no more until the result is dropped.
    pub async fn hold(&self) -> mpsc::Sender<()> {
        let ((tell, told), (held, release)) = (oneshot::channel(), mpsc::channel());
        let _ = self.0.send(Work::Hold(tell, release));
        let _ = told.await;
        held
    }

    /// One line of rung's own, after the output so far.
    pub fn say(&self, words: impl Display) {
        self.print(Event::Stderr(crate::words::line(words).into()));
    }
}

impl Printing {
    /// Waits until output cannot be written, and gives what rung should end with.
    pub async fn failed(&mut self) -> Result<u8> {
        match self.ended().await {
            Some(status) => status,
            None => std::future::pending().await,
        }
    }

    /// Waits for all output. If it could not be written, gives what rung should end with.
    pub async fn finish(mut self, printer: Arc<Printer>) -> Option<Result<u8>> {
        drop(printer);
        self.ended().await
    }

    async fn ended(&mut self) -> Option<Result<u8>> {
        let error = (&mut self.0).await.ok()?.err()?;
        Some(match error.kind() {
            io::ErrorKind::BrokenPipe => Ok(READER_GONE),
            _ => Err(Error::failed(format!("cannot write the job's output: {error}"))),
        })
    }
}

fn write(work: Work) -> io::Result<()> {
    let event = match work {
        Work::Print(event) => event,
        Work::Hold(tell, release) => {
            let _ = tell.send(());
            return release.recv().or(Ok(()));
        }
    };
    match event {
        Event::Stdout(bytes) => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()),
        Event::Stderr(bytes) => io::stderr().write_all(&bytes),
        Event::Diverged => writeln!(
            io::stderr(),
            "rung: the job started again in the VM, and its output differs from here on"
        ),
        _ => Ok(()),
    }
}
