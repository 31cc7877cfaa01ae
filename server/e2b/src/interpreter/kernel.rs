//! A cell of a context that is a program in the VM. `guest/README.md` has their protocol.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rung_scheduler::{Command, Ending, Follower, News};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::contexts::{Context, Language};
use super::lines::{CUT, Lines, Need};
use super::marks::Marks;
use super::results::{Fate, Trouble};
use crate::failure::Result;
use crate::record::Names;
use crate::sandbox::{HELPER, ROOT_HOME, SIGINT, SIGKILL, Sandbox, User};

/// What ends a cell, in turn. A kernel ignores an interrupt that comes before it has begun.
const SIGNALS: [u8; 7] = [SIGINT, SIGINT, SIGINT, SIGINT, SIGINT, SIGKILL, SIGKILL];
const BETWEEN_SIGNALS: Duration = Duration::from_secs(2);

type Turn = Arc<tokio::sync::Mutex<()>>;

/// By context. Its cells run in the order that they came.
#[derive(Default)]
struct Turns(Mutex<HashMap<String, Turn>>);

struct Kernel<'a> {
    sandbox: &'a Sandbox,
    nonce: &'a str,
    follower: Follower,
}

pub async fn run(
    sandbox: &Sandbox,
    context: &Context,
    code: String,
    env: Names,
    lines: &mut Lines,
) -> Result<Fate> {
    let turn = sandbox.entry.attached::<Turns>().of(&context.id);
    let _turn = tokio::select! {
        biased;
        _ = lines.need() => return Ok(Fate::default()),
        turn = turn.lock() => turn,
    };
    let Context { id, nonce, unfinished, .. } =
        Context::edit(sandbox, &context.id, |it| it.clone())?;
    let live = sandbox.live()?;
    // A pause or a fork came in the middle of a cell, which has had no client since.
    if let Some(from) = unfinished
        && let Some(pid) = sandbox.helper(&nonce).await?
    {
        let mut kernel =
            Kernel { sandbox, nonce: &nonce, follower: live.follow(pid, Some(from)).await? };
        kernel.await_end(&mut Lines::open().0).await?;
    }
    let follower = match sandbox.helper(&nonce).await? {
        Some(pid) => live.follow(pid, None).await?,
        None => start(sandbox, context, &nonce).await?,
    };
    let note = |place| Context::edit(sandbox, &id, |it| it.unfinished = place);
    note(Some(follower.position()))?;
    let request = json!({
        "code": code,
        "env": env,
        "language": context.language,
        "sandbox": sandbox.entry.id,
        "output_room": sandbox.entry.policy().max_output.0,
    });
    let (pid, mut kernel) = (follower.pid(), Kernel { sandbox, nonce: &nonce, follower });
    let request = format!("{request}\n");
    // If the kernel cannot take it, what follows says why.
    let (_, fate) =
        tokio::join!(sandbox.write_input(pid, request.as_bytes()), kernel.await_end(lines));
    if fate.is_ok() {
        // The context may have been removed.
        let _ = note(None);
    }
    fate
}

async fn start(sandbox: &Sandbox, context: &Context, nonce: &str) -> Result<Follower> {
    let [program, option, source] = match context.language {
        Language::Python => ["python3", "-c", include_str!("../../guest/kernel.py")],
        Language::Bash => ["python3", "-c", include_str!("../../guest/shell.py")],
        Language::JavaScript | Language::TypeScript => {
            ["node", "-e", include_str!("../../guest/kernel.cjs")]
        }
    };
    let command = Command {
        words: [program, option, source, nonce, &sandbox.entry.id].map(String::from).into(),
        folder: Some(context.cwd.clone()),
        has_input: true,
        label: format!("{HELPER}{nonce}"),
        ..Command::default()
    };
    // On E2B every context is root's. Here one is only if it could not enter its folder otherwise.
    let is_roots = std::path::Path::new(&context.cwd).starts_with(ROOT_HOME);
    sandbox.start(if is_roots { User::Root } else { User::Plain }, command).await
}

impl Turns {
    fn of(&self, id: &str) -> Turn {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, turn| Arc::strong_count(turn) > 1);
        all.entry(id.into()).or_default().clone()
    }
}

impl Kernel<'_> {
    /// Passes a cell's output on until its end. It is interrupted at the timeout, or when the
    /// client hangs up.
    async fn await_end(&mut self, lines: &mut Lines) -> Result<Fate> {
        let policy = self.sandbox.entry.policy();
        let timeout = policy.timeout.unwrap_or(policy.lifetime);
        let mut marks = Marks::new(self.nonce, policy.max_output.0);
        let (mut signals, mut deadline, mut is_late) = (0, Instant::now() + timeout, false);
        let fate = loop {
            tokio::select! {
                biased;
                () = sleep_until(deadline) => is_late |= signals == 0,
                need = lines.need(), if signals == 0 => if let Need::Flush = need {
                    lines.flush().await;
                    continue;
                },
                news = self.follower.next() => match news? {
                    News::Exited(ending) => break death(&ending).into(),
                    News::Output(output) => {
                        let own = marks.take(output.is_stderr, &output.bytes);
                        lines.write(output.is_stderr, &own).await;
                        match marks.fate() {
                            Some(fate) => break fate,
                            None => continue,
                        }
                    }
                },
            }
            let Some(&signal) = SIGNALS.get(signals) else {
                break Trouble::new("KernelDied", "the context does not answer").into();
            };
            // If it has ended meanwhile, the follower says so.
            let _ = self.sandbox.live()?.signal(self.follower.pid(), signal).await;
            (signals, deadline) = (signals + 1, Instant::now() + BETWEEN_SIGNALS);
        };
        if marks.has_cut() || fate.has_cut() {
            lines.write(true, format!("rung: {CUT}\n").as_bytes()).await;
        }
        let late = || Trouble::new("Timeout", format!("the cell ran for more than {timeout:?}"));
        Ok(if is_late { late().into() } else { fate })
    }
}

fn death(ending: &Ending) -> Trouble {
    let how = match ending {
        Ending::Code(code) => format!("exited with status {code}"),
        Ending::OutOfMemory => "was killed at the memory limit".into(),
        _ => "was killed".into(),
    };
    Trouble::new("KernelDied", format!("the context {how}, and its variables are gone"))
}
