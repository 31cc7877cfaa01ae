//! The standard streams of one job or cell. What a rerun writes again is not sent twice.

mod holding;

use std::pin::Pin;
use std::time::Duration;

use rung_wire::{Window, file};
use tokio::sync::{mpsc, oneshot, watch};

use crate::job_context::AttemptPrograms;
use crate::output::{Hold, Output, Piece};
use crate::sandbox::DetachedProgram;
use crate::tools::{OpenCall, Replay};
use crate::{
    Backlog, ByteSize, EffectLog, Error, Event, Hint, Interrupter, JobContext, JobSettings,
    NewCalls, Outcome, OutputUse, Policy, Result, Status, Stdin, TierName, UnmetNeed, Workspace,
};

/// The hint for a script that started over in wasm, for a package that its source does not show.
const IMPORT_PLAINLY: &str =
    "import numpy, pandas and their like in the script itself, and it runs only once";

/// Another task's use of a workspace, which runs between two of the guest's file requests.
pub type Visit = Box<dyn FnOnce(&mut Workspace) + Send>;

/// Looks at a guest's file request before it is carried out, and returns why the program must climb
/// in place of making it, if it must.
pub type FileCheck = Box<dyn FnMut(&mut Workspace, &file::Request) -> Option<UnmetNeed> + Send>;

/// The standard streams of one job or cell, and all else that reaches it while it runs.
pub struct Streams<'a> {
    /// The standard input.
    pub stdin: &'a mut Stdin,
    /// Interrupts the running program.
    pub interrupter: Interrupter,
    /// The size of the terminal, if there is one.
    pub window: Option<watch::Receiver<Window>>,
    /// The job's network, tools and records.
    pub job_context: JobContext,
    /// Other tasks' uses of the workspace, which are served while the program runs.
    pub visits: Option<&'a mut mpsc::UnboundedReceiver<Visit>>,
    /// Can abandon the attempt at one of its file requests.
    pub file_check: Option<FileCheck>,
    /// Abandons the attempt when a need is sent to it.
    pub abandon: Option<oneshot::Receiver<UnmetNeed>>,
    /// Returns a need while other work waits for the program. One that is idle for long meanwhile is
    /// abandoned for that need, since it may be waiting for that work.
    pub waiting_work: Option<Box<dyn Fn() -> Option<UnmetNeed> + Send>>,
    /// Is given the program's processor time ten times a second, and can abandon it for a need.
    pub on_measure: Option<Box<dyn FnMut(Duration) -> Option<UnmetNeed> + Send>>,
    /// Ends when a program of a further context is to be [detached](crate::Ran::is_detached), if its
    /// agent can do that.
    pub detach: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    /// The program that the next run goes on with, in place of starting one.
    pub(crate) detached: Option<DetachedProgram>,
    /// The tool call that an abandoned attempt was waiting for. Its rerun gets the answer.
    pub(crate) open_call: Option<OpenCall>,
    /// Whether the caller passes the output on as it comes, so that it cannot be taken back.
    pub is_shown: bool,
    /// What a caller that pipes the output has yet to write.
    backlog: Option<Backlog>,
    limit: ByteSize,
    stdout: Output,
    stderr: Output,
    diverged: bool,
    /// The present attempt's output that has yet to be sent.
    pub(crate) hold: Hold,
    /// The unsent output of an abandoned attempt. It is sent only if no rerun follows.
    withheld: Vec<Piece>,
    /// What an attempt in wasm has executed.
    programs: Option<AttemptPrograms>,
    /// The clock readings and entropy that the next program is to see again.
    replayed_readings: Option<Vec<u8>>,
    events: &'a mut (dyn FnMut(Event) + Send),
}

impl<'a> Streams<'a> {
    /// Makes streams for rung's own programs, which read `stdin` and tell `events` of all output.
    pub fn new(
        policy: &Policy,
        stdin: &'a mut Stdin,
        events: &'a mut (dyn FnMut(Event) + Send),
    ) -> Self {
        Self::for_job(policy, stdin, events, JobContext::default(), Interrupter::default())
    }

    /// Makes streams for a job's own code, which has the job's context and can be interrupted.
    pub fn for_job(
        policy: &Policy,
        stdin: &'a mut Stdin,
        events: &'a mut (dyn FnMut(Event) + Send),
        job_context: JobContext,
        interrupter: Interrupter,
    ) -> Self {
        let mut stderr = Output::new(policy.max_output);
        stderr.allows_new_lines = true;
        Self {
            stdin,
            interrupter,
            window: None,
            job_context,
            visits: None,
            file_check: None,
            abandon: None,
            waiting_work: None,
            on_measure: None,
            detach: None,
            detached: None,
            open_call: None,
            is_shown: false,
            backlog: None,
            limit: policy.max_output,
            stdout: Output::new(policy.max_output),
            stderr,
            diverged: false,
            hold: Hold::default(),
            withheld: Vec::new(),
            programs: None,
            replayed_readings: None,
            events,
        }
    }

    /// Treats the output as the job's caller needs it.
    pub fn follow(&mut self, settings: &JobSettings) {
        self.is_shown |= !matches!(settings.output, OutputUse::Collected);
        if let OutputUse::Piped { backlog, is_capped } = &settings.output {
            self.backlog = Some(backlog.clone());
            self.stdout.is_uncapped = !is_capped;
            self.stderr.is_uncapped = !is_capped;
        }
    }

    /// Waits until the caller can take more output. A job that `is_ending` waits less.
    pub(crate) fn room(&self, is_ending: bool) -> impl Future<Output = ()> + use<> {
        let backlog = self.backlog.clone();
        async move {
            if let Some(backlog) = backlog {
                backlog.room(is_ending).await;
            }
        }
    }

    /// Whether the next run goes on with a program that was detached.
    pub fn has_detached_program(&self) -> bool {
        self.detached.is_some()
    }

    /// Passes on an event that is not output.
    pub fn tell(&mut self, event: Event) {
        (self.events)(event);
    }

    /// Passes on the job's new warnings.
    pub fn warn(&mut self) {
        let warnings = self.job_context.new_warnings();
        for warning in warnings {
            self.tell(Event::Note(warning));
        }
    }

    /// Returns the standard output so far, without what is held back for the tail.
    pub fn stdout(&self) -> &[u8] {
        self.head_of(self.stdout.kept())
    }

    /// Returns what [`stdout`](Self::stdout) would be, had `output` been written.
    pub fn head_of<'b>(&self, output: &'b [u8]) -> &'b [u8] {
        &output[..output.len().min(self.stdout.head())]
    }

    /// Takes the input back to where the attempt that recorded `effects` began to read it.
    pub fn rewind_input(&mut self, effects: &EffectLog) -> Result<()> {
        effects.input_start.map_or(Ok(()), |position| self.stdin.return_to(position))
    }

    /// Has the next program that runs on these streams see `effects` again: the same input, clock
    /// readings and entropy, and the tools' answers in place of new calls. The answers that it leaves
    /// are dropped by [`JobContext::end_replay`].
    pub fn replay(&mut self, effects: EffectLog, new_calls: NewCalls) -> Result<()> {
        self.rewind_input(&effects)?;
        self.replayed_readings = effects.readings;
        if !effects.tool_calls.made.is_empty() || new_calls == NewCalls::Refuse {
            let open_call = self.open_call.take();
            self.job_context.start_replay(Replay {
                calls: effects.tool_calls,
                new_calls,
                open_call,
            });
        }
        Ok(())
    }

    pub(crate) fn take_replayed_readings(&mut self) -> Option<Vec<u8>> {
        self.replayed_readings.take()
    }

    /// Takes the output back to its start, for the next attempt, and forgets the last one's programs.
    pub fn rewind_output(&mut self) {
        self.withheld.clear();
        if let Some(programs) = self.programs.take() {
            programs.discard();
        }
        self.stdout.rewind();
        self.stderr.rewind();
    }

    /// Forgets all output so far, for a caller that has passed none of it on. The next attempt's is
    /// sent whole.
    pub fn discard_output(&mut self) {
        self.rewind_output();
        self.stdout.take_earlier();
        self.stderr.take_earlier();
    }

    /// Has the events carry all of the output, though the outcome keeps only its start.
    pub fn uncap_output(&mut self) {
        self.stdout.is_uncapped = true;
        self.stderr.is_uncapped = true;
    }

    /// Ends the output here, and returns what the caller has had of each stream, in whole characters.
    pub fn hand_over(&mut self) -> [Vec<u8>; 2] {
        self.rewind_output();
        [&mut self.stdout, &mut self.stderr].map(|output| {
            let mut sent = output.take_earlier().unwrap_or_default();
            let unfinished = sent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            sent.truncate(sent.len() - unfinished);
            sent
        })
    }

    /// Goes on from another host's [`hand_over`](Self::hand_over).
    pub fn take_over(&mut self, [stdout, stderr]: [Vec<u8>; 2]) {
        self.stdout.take_over(stdout);
        self.stderr.take_over(stderr);
    }

    /// Adds to the job's standard output.
    pub fn write_stdout(&mut self, bytes: Vec<u8>) {
        self.write_or_hold(Piece::Stdout(bytes));
    }

    /// Adds to the job's standard error.
    pub fn write_stderr(&mut self, bytes: Vec<u8>) {
        self.write_or_hold(Piece::Stderr(bytes));
    }

    fn write(&mut self, pieces: impl IntoIterator<Item = Piece>) {
        let may_be_rerun = self.stdin.is_recording();
        for piece in pieces {
            match piece {
                Piece::Stdout(bytes) => {
                    let news = self.stdout.write(bytes, may_be_rerun);
                    self.send(Event::Stdout, news);
                }
                Piece::Stderr(bytes) => {
                    let news = self.stderr.write(bytes, may_be_rerun);
                    self.send(Event::Stderr, news);
                }
            }
        }
    }

    fn send(&mut self, event: fn(Vec<u8>) -> Event, news: Vec<u8>) {
        if !self.diverged && (self.stdout.has_diverged() || self.stderr.has_diverged()) {
            self.diverged = true;
            self.tell(Event::Diverged);
        }
        if !news.is_empty() {
            self.tell(event(news));
        }
    }

    /// Puts the output of the last attempt that ran into `outcome`, which is no success if the
    /// caller has passed on anything else.
    pub fn finish(mut self, outcome: &mut Outcome, last_attempt_ran: bool) {
        self.release();
        if !last_attempt_ran {
            self.stdout.fall_back();
            self.stderr.fall_back();
        }
        let rest = self.stdout.end();
        self.send(Event::Stdout, rest);
        let rest = self.stderr.end();
        self.send(Event::Stderr, rest);

        let is_cut = self.stdout.is_cut() || self.stderr.is_cut();
        if outcome.status == Status::Ok && is_cut && self.backlog.is_some() {
            let message = format!("the job's output was cut at {}", self.limit);
            outcome.explain(Status::Quota, message, Some(Hint::UncapOutput));
        } else if outcome.status == Status::Ok && self.diverged && self.is_shown {
            let message = "the job ran again, and did not repeat the output that had been sent";
            let hint = match outcome.tier() {
                Some(TierName::Wasm) => IMPORT_PLAINLY.into(),
                _ => Hint::RunOnceInVm,
            };
            outcome.fail(Error::failed(message).hint(hint));
        }
        outcome.truncated |= is_cut;
        outcome.input_read = self.stdin.bytes_read();
        outcome.stdout = self.stdout.into_kept();
        outcome.stderr = self.stderr.into_kept();
    }
}
