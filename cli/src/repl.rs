//! `rung repl`.

use std::io::{self, IsTerminal};

use rung_api::{Error, Event, Result, TierName};
use rung_scheduler::{Cell, Session, Work};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::cells::{CtrlC, is_over};
use crate::lines::Lines;
use crate::reporter::Reporter;
use crate::session_store::SessionStore;
use crate::terminal::TerminalGuard;

/// Alone in a cell, these end the session. Anywhere else they end only their cell.
const EXIT_COMMANDS: [&str; 6] = [".exit", "process.exit()", "exit", "exit()", "quit", "quit()"];

pub async fn run(reporter: &mut Reporter<'_>, mut store: SessionStore) -> Result<u8> {
    let lines = Lines::new();
    let opened = reporter.stop.unless_raised(store.open(reporter, Box::pin(lines.clone()))).await;
    let Some(mut session) = opened.transpose()? else { return Ok(0) };
    // A terminal that has gone is an error, and must not cost the session.
    let status = read_and_run(reporter, &mut store, &mut session, lines).await;
    store.close(session, reporter).await?;
    if reporter.stop.is_raised() { Ok(0) } else { status }
}

/// Runs cells until the input or the session ends, or the command must.
async fn read_and_run(
    reporter: &mut Reporter<'_>,
    store: &mut SessionStore,
    session: &mut Session,
    lines: Lines,
) -> Result<u8> {
    let mut ctrl_c = CtrlC::new(session)?;
    let mut prompt = Prompt::Plain(BufReader::new(lines));
    if io::stdin().is_terminal() {
        prompt = Prompt::Terminal(Some(Box::new(DefaultEditor::new().map_err(unreadable)?)));
        let language = reporter.job.work.code().0;
        reporter.printer.say(format_args!("a {language} session in a sandbox. Ctrl-D ends it."));
        if reporter.job.tier.unwrap_or(reporter.job.native) == TierName::Vm {
            // While the user types. A climb says what is wrong, if anything is.
            reporter.scheduler.keep_warm(1);
            reporter.stop.unless_raised(reporter.scheduler.warm_up(&reporter.job.policy)).await;
        }
    }
    loop {
        let typed = reporter.stop.unless_raised(async {
            // A question from a process in the background waits for the next cell.
            let _held = reporter.printer.hold().await;
            // The editor leaves the terminal raw if it is given up.
            let _guard = TerminalGuard::new();
            prompt.next_cell(reporter.job.work.clone()).await
        });
        let Some(source) = typed.await.transpose()?.flatten() else { break };
        if EXIT_COMMANDS.iter().any(|word| word.as_bytes() == source.trim_ascii()) {
            break;
        } else if source.trim_ascii().is_empty() {
            continue;
        }
        ctrl_c.reset()?;
        let cell = Cell::new(source);
        let outcome = ctrl_c.run(session, &cell, reporter).await;
        store.note(outcome.as_ref(), session, reporter);
        let Some(mut outcome) = outcome else { break };
        if outcome.tier() == Some(TierName::Vm) {
            reporter.scheduler.keep_warm(0);
        }
        if let Some(value) = outcome.value.as_ref().filter(|_| !reporter.json) {
            reporter.event(Event::Stdout(format!("{value}\n").into()));
        }
        store.writer.describe(session.workspace(), &mut outcome, reporter);
        reporter.outcome(&outcome, Some(&cell));
        if is_over(session, &outcome) {
            return Ok(outcome.process_status());
        }
    }
    Ok(0)
}

enum Prompt {
    /// The line editor, which is `None` while a thread has it.
    Terminal(Option<Box<DefaultEditor>>),
    Plain(BufReader<Lines>),
}

impl Prompt {
    /// Returns the next cell, or `None` at the end of the input.
    async fn next_cell(&mut self, work: Work) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Plain(lines) => {
                let mut source = Vec::new();
                while lines.read_until(b'\n', &mut source).await.map_err(unreadable)? > 0
                    && Cell::is_unfinished(&work, &String::from_utf8_lossy(&source))
                {
                }
                Ok(Some(source).filter(|source| !source.is_empty()))
            }
            Self::Terminal(slot) => {
                let Some(mut editor) = slot.take() else { return Ok(None) };
                let typing =
                    tokio::task::spawn_blocking(move || (type_cell(&mut editor, &work), editor));
                let (source, editor) = typing.await.map_err(unreadable)?;
                *slot = Some(editor);
                source
            }
        }
    }
}

fn type_cell(editor: &mut DefaultEditor, work: &Work) -> Result<Option<Vec<u8>>> {
    let mut source = String::new();
    while source.is_empty() || Cell::is_unfinished(work, &source) {
        match editor.readline(if source.is_empty() { ">>> " } else { "... " }) {
            Ok(line) => source += &(line + "\n"),
            Err(ReadlineError::Interrupted) => source.clear(),
            Err(ReadlineError::Eof) if source.is_empty() => return Ok(None),
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(unreadable(error)),
        }
    }
    editor.add_history_entry(source.trim_end()).map_err(unreadable)?;
    Ok(Some(source.into()))
}

fn unreadable(error: impl std::error::Error) -> Error {
    Error::failed(format!("cannot read standard input: {error}"))
}
