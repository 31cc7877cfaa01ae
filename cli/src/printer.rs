//! rung's standard output and error, written on a thread of their own, so that a slow reader holds up
//! neither the job's deadline nor Ctrl-C.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rung_api::Event;
use rung_scheduler::Backlog;
use tokio::sync::oneshot;

use crate::stop::{Cause, Stop};

/// How long a command that must end waits for its reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// What a piece of output is counted for besides its bytes, so that many small ones are bounded too.
const OVERHEAD: usize = 128;

/// The queue of output for the printing thread.
pub struct Printer {
    queue: mpsc::Sender<Work>,
    /// The bytes in the queue. A job that is given this waits while they are too many.
    pub backlog: Backlog,
}

enum Work {
    Print(Event),
    /// Says that all before it is printed, then waits until the receiver's sender is dropped.
    Hold(oneshot::Sender<()>, mpsc::Receiver<()>),
}

impl Printer {
    /// Starts the thread. If one stream cannot be written, it raises `stop` and goes on with the other.
    pub fn new(stop: Stop) -> Arc<Self> {
        let (queue, waiting) = mpsc::channel();
        let backlog = Backlog::default();
        let printer = Self { queue, backlog: backlog.clone() };
        thread::spawn(move || print_all(waiting, &backlog, &stop));
        printer.into()
    }

    pub fn print(&self, event: Event) {
        self.backlog.add(weight(&event));
        let _ = self.queue.send(Work::Print(event));
    }

    /// Waits for the output so far, and prints no more until the result is dropped.
    pub async fn hold(&self) -> mpsc::Sender<()> {
        let (tell, told) = oneshot::channel();
        let (held, release) = mpsc::channel();
        let _ = self.queue.send(Work::Hold(tell, release));
        let _ = told.await;
        held
    }

    /// Waits for the output so far, but not for long once the command must end.
    pub async fn flush(&self, stop: &Stop) {
        let deadline = async {
            stop.raised().await;
            tokio::time::sleep(FLUSH_TIMEOUT).await;
        };
        tokio::select! {
            _ = self.hold() => {}
            () = deadline => {}
        }
    }

    /// Prints one of rung's own messages, after the output so far.
    pub fn say(&self, message: impl Display) {
        self.print(Event::Stderr(crate::console::line(message).into()));
    }
}

fn weight(event: &Event) -> usize {
    match event {
        Event::Stdout(bytes) | Event::Stderr(bytes) => bytes.capacity() + OVERHEAD,
        _ => OVERHEAD,
    }
}

fn print_all(queue: mpsc::Receiver<Work>, backlog: &Backlog, stop: &Stop) {
    // Nothing is written after a piece that failed, which would leave a hole.
    let mut is_stdout_broken = false;
    for work in queue {
        match work {
            Work::Hold(tell, release) => {
                let _ = tell.send(());
                let _ = release.recv();
            }
            Work::Print(event) => {
                let is_stdout = matches!(event, Event::Stdout(_));
                if !(is_stdout && is_stdout_broken)
                    && let Err(error) = write(&event)
                {
                    is_stdout_broken |= is_stdout;
                    stop.raise(Cause::Unwritable(error.into()));
                }
                backlog.remove(weight(&event));
            }
        }
    }
}

fn write(event: &Event) -> io::Result<()> {
    match event {
        Event::Stdout(bytes) => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Event::Stderr(bytes) => io::stderr().write_all(bytes),
        Event::Diverged => writeln!(
            io::stderr(),
            "rung: the job started again, and its output differs from what was sent"
        ),
        _ => Ok(()),
    }
}
