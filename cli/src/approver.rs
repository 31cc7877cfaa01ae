//! `--approve ask`: questions on the terminal that rung runs in.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use rung_scheduler::{Approver, Change, ChangeKind, Question};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::console;
use crate::printer::Printer;
use crate::signals::SignalListener;
use crate::stop::Stop;

/// The lines of a diff, and of a list of paths, that are shown unasked.
const PREVIEW_LINES: usize = 20;
/// The characters of each such line.
const PREVIEW_WIDTH: usize = 200;
/// Undoes what the job's output may have done to hide or garble the question: an unfinished
/// sequence, colours, another character set, no wrapping.
const RESET_TERMINAL: &str = "\x18\x1b[0m\x1b(B\x0f\x1b[?7h\r\n";

pub struct TerminalApprover {
    /// The job's output is held while a question is open, so that it cannot write over it.
    printer: Weak<Printer>,
    /// Once the command must end, every answer is no.
    stop: Stop,
    grants_installs: AtomicBool,
}

impl TerminalApprover {
    pub fn new(printer: Weak<Printer>, stop: Stop) -> Self {
        Self { printer, stop, grants_installs: AtomicBool::new(false) }
    }

    async fn ask(&self, question: &Question) -> io::Result<bool> {
        let is_install = matches!(question, Question::Install(..));
        if is_install && self.grants_installs.load(Relaxed) {
            return Ok(true);
        }
        let mut terminal = open_terminal()?;
        let printer = self.printer.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
        let _held = printer.hold().await;
        let mut screen = File::options().write(true).open("/dev/tty")?;
        let mut diff = String::new();
        let mut is_cut = false;
        let mut interrupts = SignalListener::interrupts().map_err(io::Error::other)?;
        screen.write_all(RESET_TERMINAL.as_bytes())?;
        if let Question::Apply { changes, diff: bytes } = question {
            let list = listing(changes);
            diff = console::plain(bytes);
            // The names come last, where no length of diff can push them out of sight.
            for text in [&diff, &list] {
                text.lines()
                    .take(PREVIEW_LINES)
                    .try_for_each(|line| writeln!(screen, "{line:.PREVIEW_WIDTH$}"))?;
            }
            let is_long = |text: &&String| {
                text.lines().nth(PREVIEW_LINES).is_some()
                    || text.lines().any(|line| line.len() > PREVIEW_WIDTH)
            };
            is_cut = [&diff, &list].iter().any(is_long);
            diff += &list;
        }
        let more = match (is_install, is_cut) {
            (true, _) => ", a for all installs",
            (_, true) => ", d to see more",
            _ => "",
        };
        loop {
            // What was typed before the question does not answer it.
            tcflush(&terminal, QueueSelector::IFlush)?;
            let question = console::plain(question.to_string().as_bytes());
            write!(screen, "rung: let the job {question}? [y/N{more}] ")?;
            let answer = tokio::select! {
                line = read_line(&mut terminal) => line?,
                () = interrupts.next() => return Ok(false),
            };
            match &*answer.trim().to_lowercase() {
                "d" if is_cut => screen.write_all(diff.as_bytes())?,
                "a" if is_install => {
                    self.grants_installs.store(true, Relaxed);
                    return Ok(true);
                }
                answer => return Ok(["y", "yes"].contains(&answer)),
            }
        }
    }
}

#[async_trait]
impl Approver for TerminalApprover {
    async fn approve(&self, question: &Question) -> bool {
        let answer = self.stop.unless_raised(self.ask(question)).await.unwrap_or(Ok(false));
        answer.unwrap_or_else(|_| {
            if let Some(printer) = self.printer.upgrade() {
                printer.say(format_args!(
                    "the job may not {question}: there is no terminal to ask on"
                ));
            }
            false
        })
    }
}

/// Returns a line for each path, with what would be lost first.
fn listing(mounts: &[(PathBuf, Vec<Change>)]) -> String {
    let kinds = [
        (ChangeKind::Deleted, "delete"),
        (ChangeKind::Modified, "modify"),
        (ChangeKind::Created, "create"),
    ];
    let mut list = String::new();
    for (kind, verb) in kinds {
        for (folder, changes) in mounts {
            let paths = changes
                .iter()
                .filter(|change| change.kind == kind)
                .map(|change| folder.join(&change.path));
            list.extend(paths.map(|path| format!("  {verb} {path:?}\n")));
        }
    }
    list
}

/// Opens rung's terminal for reading. That fails in the background, where reading would stop rung.
fn open_terminal() -> io::Result<Receiver> {
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let terminal = File::options().read(true).custom_flags(flags).open("/dev/tty")?;
    if tcgetpgrp(&terminal)? != rustix::process::getpgrp() {
        return Err(io::ErrorKind::NotConnected.into());
    }
    Receiver::from_file_unchecked(terminal)
}

async fn read_line(terminal: &mut Receiver) -> io::Result<String> {
    let mut line = [0; 4096];
    let count = terminal.read(&mut line).await?;
    Ok(String::from_utf8_lossy(&line[..count]).into())
}
