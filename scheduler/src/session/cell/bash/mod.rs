//! A bash context in wasm.
//!
//! Each cell is a [transaction](crate::session::command) with a new bash, which begins with the state
//! that the last one left: variables, options, the working directory, the umask and the table of
//! programs. A cell that leaves anything else, such as a function or a trap, is undone and climbs. The
//! VM's bash then gets that state in the same way.

mod scan;
mod state;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rung_tiers::agent::Output;
use rung_tiers::file::{self, NodeId, Place, Reply};
use rung_tiers::{
    EffectLog, Ending, Error, Event, Field, Limits, Need, Policy, Ran, Request, Result, Sandbox,
    Stdin, Streams, Tier, UnmetNeed, Workspace, entropy, serve_file_request,
};
use tokio::time::timeout;

pub(super) use self::scan::source_need;
pub(in crate::session) use self::state::BashState;
use super::CellRun;
use crate::attempt::Attempts;
use crate::escalation::Attempted;
use crate::moving::step_time;
use crate::session::Turn;
use crate::session::command::{Input, Patience, TURN_WAIT, Transacted, Transaction};

const BEFORE: &str = include_str!("before.bash");
const AFTER: &str = include_str!("after.bash");
/// The descriptor that `guest/python/shell.py` gives a cell, whose path is in bash's messages.
const CELL: u32 = 200;

impl CellRun<'_> {
    pub(super) async fn run_bash_in_wasm(
        &mut self,
        tier: &dyn Tier,
        may_climb: bool,
        attempts: &mut Attempts<'_>,
    ) -> Result<Attempted> {
        let session = self.session;
        let may_climb = may_climb && session.scheduler.check_linux("").is_ok();
        let turn = match self.turn.take() {
            Some(turn) => Some(turn),
            // The holder of the turn may be waiting for this cell.
            None if may_climb && session.has_live_vm() => {
                timeout(TURN_WAIT, session.take_turn()).await.ok()
            }
            None => Some(session.take_turn_for_vm().await),
        };
        let Some(mut turn) = turn else {
            let reason = "running beside the session's other work needs Linux";
            return Ok(Attempted::Abandoned(
                UnmetNeed::new(Need::Linux, reason),
                EffectLog::default(),
            ));
        };
        let attempted = self.transact(&mut turn, tier, may_climb, attempts).await;
        self.turn = Some(turn);
        attempted
    }

    async fn transact(
        &self,
        turn: &mut Turn<'_>,
        tier: &dyn Tier,
        may_climb: bool,
        attempts: &mut Attempts<'_>,
    ) -> Result<Attempted> {
        let session = self.session;
        attempts.check_interrupts()?;
        let before = self.context.state.lock().bash.clone();
        let mark = format!("rung{:x}", u128::from_le_bytes(entropy()?));
        let folder = before.as_ref().map(BashState::folder).or(self.cell.cwd.as_deref());
        let folder = session.folder_of(folder);
        let mut settings = session.settings.clone();
        settings.policy.env.insert("PWD".into(), folder.clone());
        let limit = attempts.settings.policy.timeout;
        let transaction = Transaction {
            tier,
            settings: &settings,
            words: vec!["bash".into()],
            folder,
            input: Input::Bytes(self.script(before.as_ref(), &mark)),
            pid: session.ended_commands.next_pid(),
            time: None,
            patience: if may_climb { Patience::of_caller(limit) } else { Patience::unlimited() },
            may_climb,
            kill: attempts.interrupts.clone(),
        };
        let interrupts = attempts.interrupts.clone();
        let mut after = None;
        let review = |ran: &Ran, output: &mut Vec<Output>| {
            // A cell that nobody has seen anything of can be interrupted before its start.
            if interrupts.as_ref().is_some_and(|interrupts| interrupts.have_come()) {
                return Some(UnmetNeed::new(Need::Other, "the cell was interrupted"));
            } else if ran.timed_out && may_climb {
                return Some(UnmetNeed::new(Need::Linux, "interrupting a bash cell needs Linux"));
            } else if ran.timed_out {
                state::take_start(output, &mark);
                return None;
            }
            let taken = BashState::take_from(output, &mark);
            taken.map(|taken| after = Some(taken)).err().map(|what| {
                UnmetNeed::new(Need::Linux, format!("a bash context with {what} needs Linux"))
            })
        };
        attempts.streams.tell(Event::Started);
        let (mut ran, output, sandbox) =
            match session.transact(turn, &transaction, attempts, review).await? {
                Transacted::Ended { ran, output, sandbox } => (ran, output, sandbox),
                Transacted::Abandoned { unmet, .. } => {
                    return Ok(Attempted::Abandoned(unmet, EffectLog::default()));
                }
            };

        for Output { is_stderr, bytes, .. } in output {
            if is_stderr {
                attempts.streams.write_stderr(bytes);
            } else {
                attempts.streams.write_stdout(bytes);
            }
        }
        if let Some((status, mut state)) = after {
            ran.ending = Ending::Returned(status);
            let path = Path::new(state.folder()).strip_prefix(session.settings.policy.folder());
            state.inode = path.ok().and_then(|path| find_inode(&mut turn.files.workspace, path));
            self.context.state.lock().bash = Some(state);
        } else {
            let warning =
                "bash's variables and working directory are as they were before this cell";
            attempts.streams.job_context.record().warnings.push(warning.into());
        }
        session.status.send_modify(|status| status.has_started = true);
        attempts.judge(*ran, &sandbox, Some(&mut turn.files.workspace));
        attempts.outcome.files = turn.report_changes(&self.context.id);
        Ok(Attempted::Finished)
    }

    /// Returns all that bash reads for this cell.
    fn script(&self, state: Option<&BashState>, mark: &str) -> Vec<u8> {
        let source = String::from_utf8_lossy(&self.cell.source);
        let state = state.map_or("", BashState::settings);
        let assign = |(name, value): &(String, String)| format!("{name}={} ", state::quote(value));
        let variables: String = self.cell.env.iter().map(assign).collect();
        // bash drops the rest of a line after some errors, so the cell has a line of its own.
        let cell = format!(
            "exec {CELL}<<'{mark}'\n{source}\n{mark}\n{variables}. /dev/fd/{CELL} </dev/null"
        );
        format!(
            "printf {mark} >&2\n{BEFORE}{state}{cell}\n__rung_status=$? __rung_mark={mark}\n{AFTER}"
        )
        .into()
    }

    /// Gives the context's new bash in the VM any state that its cells left in wasm.
    pub(super) async fn restore_bash_state(&self, sandbox: &mut Sandbox) -> Result<()> {
        let Some(state) = self.context.state.lock().bash.clone() else { return Ok(()) };
        let settings = &self.session.settings;
        let request = Request::default()
            .with(Field::Source(state.script(settings.policy.folder()).as_bytes()));
        let program = self.driver.program(request.into_bytes());
        let limits = Limits::new(step_time(settings, sandbox), &settings.policy);
        let mut stdin = Stdin::absent();
        let mut events = drop;
        let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
        let ran = sandbox.run_without_workspace(program, limits, &mut streams).await?;
        let Ending::Returned(status) = ran.ending else {
            return Err(Error::failed("bash's variables could not be moved to Linux"));
        };
        self.context.state.lock().bash = None;
        self.set_interpreter(super::Interpreter::Idle);
        if status != 0 {
            let folder = state.folder();
            let message =
                format!("the cell was not run: bash cannot enter its working directory {folder}");
            return Err(Error::denied(message).hint("`cd` to the right one in the next cell"));
        }
        Ok(())
    }
}

/// Returns the inode number of what is at `path` from the working directory, if no link is on the way.
fn find_inode(workspace: &mut Workspace, path: &Path) -> Option<u64> {
    let mut node = NodeId::WORKSPACE;
    for name in path {
        let lookup = file::Request::Lookup(Place { parent: node, name: name.as_bytes().into() });
        let Ok(Reply::Attr(attr)) = serve_file_request(workspace, lookup) else { return None };
        node = attr.node;
    }
    Some(node.0)
}
