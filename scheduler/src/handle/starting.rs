//! Starting a shared session's commands, in wasm or in its VM.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rung_tiers::agent::long_script::{self, MAX_WORD};
use rung_tiers::agent::{AgentRequest, Command};
use rung_tiers::{Error, Escalation, Result, Script, When};
use tokio::sync::{oneshot, watch};
use tokio::task::unconstrained;

use super::{Follower, SessionHandle};
use crate::session::{Activity, ActivityGuard, CommandOptions, CommandPlace, TURN_WAIT};

/// The bytes of a whole command, apart from a long script, so that a list of them fits in one message.
const MAX_COMMAND: usize = 256 << 10;

/// The commands that have had the turn, and have neither ended in wasm nor started in the VM. Each is
/// known by its process id in wasm.
#[derive(Clone, Default)]
pub(super) struct Placements(watch::Sender<BTreeSet<u32>>);

/// Lists a command among the [`Placements`], until it is dropped.
struct Placement {
    all: Placements,
    pid: u32,
}

/// A command that has been placed.
struct PlacedCommand {
    place: CommandPlace,
    starting: Option<Starting>,
}

/// Held until the VM's agent has started a command. Meanwhile the session is not saved, and no other
/// command takes the VM for idle.
struct Starting {
    _placement: Placement,
    _activity: ActivityGuard,
    _order: oneshot::Sender<()>,
}

impl Placements {
    fn begin(&self, pid: u32) -> Placement {
        self.0.send_modify(|pids| _ = pids.insert(pid));
        Placement { all: self.clone(), pid }
    }
}

impl Drop for Placement {
    fn drop(&mut self) {
        self.all.0.send_modify(|pids| _ = pids.remove(&self.pid));
    }
}

impl SessionHandle {
    /// Starts a command, and returns once it has ended in wasm or runs in the session's VM, which is
    /// started if need be. One that waits, or computes for long, climbs. No context moves.
    pub async fn start(&self, command: Command) -> Result<Follower> {
        self.start_with(command, CommandOptions::default()).await
    }

    /// Does as [`start`](Self::start) does, for a caller that takes part in another way.
    pub async fn start_with(&self, command: Command, options: CommandOptions) -> Result<Follower> {
        check(&command)?;
        if self.0.lower_tier_of_commands.is_none() {
            return self.start_in_vm(command, None).await;
        }
        if let Some(reason) = self.linux_reason(&command) {
            return self.start_in_vm(command, Some(before(reason))).await;
        }
        let command = Arc::new(command);
        let Some(placed) = self.place(command.clone(), options).await? else {
            let escalation = before("running beside the session's other work needs Linux");
            return self.start_in_vm(Arc::unwrap_or_clone(command), Some(escalation)).await;
        };
        let PlacedCommand { place, starting: _starting } = placed;
        match place {
            CommandPlace::Ended(ended) => Ok(Follower::of_ended(self, ended, Some(0))),
            CommandPlace::Linux { timeout, escalation } => {
                let command = Command { timeout, ..Arc::unwrap_or_clone(command) };
                self.start_in_vm(command, escalation).await
            }
        }
    }

    /// Returns why a command needs Linux whatever it runs, if it does.
    fn linux_reason(&self, command: &Command) -> Option<&'static str> {
        if command.terminal.is_some() {
            Some("a terminal needs Linux")
        } else if command.as_root {
            Some("running as root needs Linux")
        } else if self.is_connected() && self.0.session.activity.processes_begun().is_none() {
            Some("running beside a process needs Linux")
        } else {
            None
        }
    }

    async fn start_in_vm(
        &self,
        command: Command,
        escalation: Option<Escalation>,
    ) -> Result<Follower> {
        let timeout = command.timeout;
        let follower = Follower::attach(self, AgentRequest::Start(command)).await?;
        self.0.session.ended_commands.note_start_in_vm(follower.pid());
        Ok(follower.started_with(timeout, escalation))
    }

    /// Has the session's task place a command. Returns `None` if the VM should run it, since the turn
    /// is long in coming: its holder may be waiting for this very command.
    async fn place(
        &self,
        command: Arc<Command>,
        options: CommandOptions,
    ) -> Result<Option<PlacedCommand>> {
        // Whoever sets this first runs the command.
        let is_taken = Arc::new(AtomicBool::new(false));
        let placed = self.order_placement(command, options, is_taken.clone());
        let giving_up = async {
            tokio::time::sleep(TURN_WAIT).await;
            self.until_connected().await.is_ok() && !is_taken.swap(true, Relaxed)
        };
        tokio::select! {
            biased;
            placed = placed => placed?.map(Some),
            true = giving_up => Ok(None),
        }
    }

    fn order_placement(
        &self,
        command: Arc<Command>,
        options: CommandOptions,
        is_taken: Arc<AtomicBool>,
    ) -> impl Future<Output = Result<Result<PlacedCommand>>> + use<> {
        let cells = self.0.cells.clone();
        let placements = self.0.placements.clone();
        let activity = self.0.session.activity.clone();
        let pid = self.0.session.ended_commands.next_pid();
        self.order(move |session, mut answer| {
            Box::pin(async move {
                // Yielding on the way to the queue would let a later order overtake this one.
                let mut turn = tokio::select! {
                    biased;
                    () = unconstrained(answer.closed()) => return,
                    turn = unconstrained(session.take_turn_for_vm()) => turn,
                };
                if is_taken.swap(true, Relaxed) {
                    // Dropping the answer would say that the session has ended.
                    drop(turn);
                    return answer.closed().await;
                }
                let placement = placements.begin(pid);
                let place = tokio::select! {
                    place = session.place_command(&mut turn, &command, pid, &options) => place,
                    error = cells.given_up() => {
                        cells.note_dropped_command(session);
                        Err(error)
                    }
                };
                let (order, started) = oneshot::channel();
                let starting = matches!(place, Ok(CommandPlace::Linux { .. })).then(|| Starting {
                    _placement: placement,
                    _activity: activity.begin(Activity::Command),
                    _order: order,
                });
                drop(turn);
                drop(answer.send(place.map(|place| PlacedCommand { place, starting })));
                drop(started.await);
            })
        })
    }

    /// Waits until the commands that are being placed have ended in wasm or started in the VM.
    pub(super) async fn wait_for_placements(&self) {
        let mut placements = self.0.placements.0.subscribe();
        let under_way = placements.borrow().clone();
        let _waiting = self.0.session.activity.begin(Activity::WaitForCommand);
        // The sender lives as long as `self`, so this cannot fail.
        drop(placements.wait_for(|pids| pids.is_disjoint(&under_way)).await);
    }
}

fn before(reason: &str) -> Escalation {
    Escalation { when: When::Before, reason: reason.into() }
}

fn check(Command { words, env, folder, label, .. }: &Command) -> Result<()> {
    let script = long_script::position(words);
    if let Some(index) = script {
        Script::check_size(words[index].as_bytes())?;
    }
    let others = words.iter().enumerate().filter(|(index, _)| Some(*index) != script);
    let texts = || {
        others
            .clone()
            .map(|(_, word)| word)
            .chain(env.iter().flat_map(|(name, value)| [name, value]))
            .chain(folder)
    };
    let why = if words.is_empty() {
        "the command is empty"
    } else if texts().chain(words).any(|text| text.contains('\0')) {
        "the command holds a NUL"
    } else if env.iter().any(|(name, _)| name.is_empty() || name.contains('=')) {
        "a variable's name is empty, or holds `=`"
    } else if texts().any(|text| text.len() > MAX_WORD)
        || texts().chain([label]).map(|text| text.len() + 1).sum::<usize>() > MAX_COMMAND
    {
        "the command's arguments and variables are over 256K, or one of them over 128K; use a file"
    } else {
        return Ok(());
    };
    Err(Error::denied(why))
}
