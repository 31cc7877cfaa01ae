//! The standard streams of one job or cell. What a rerun writes again is not sent twice.

use rung_wire::Window;
use tokio::sync::{mpsc, watch};

use crate::output::Output;
use crate::{Event, Interrupter, Outcome, Policy, Stdin, Warden, Workspace};

/// A look at a workspace, between two of its guest's requests.
pub type Visit = Box<dyn FnOnce(&mut Workspace) + Send>;

/// The standard streams of one job or cell.
pub struct Streams<'a> {
    /// Its input.
    pub stdin: &'a mut Stdin,
    /// What can interrupt it.
    pub interrupter: Interrupter,
    /// The size of its terminal.
    pub window: Option<watch::Receiver<Window>>,
    /// What watches over it.
    pub warden: Warden,
    /// Who else wants to see its files meanwhile.
    pub visits: Option<&'a mut mpsc::UnboundedReceiver<Visit>>,
    stdout: Output,
    stderr: Output,
    diverged: bool,
    events: &'a mut (dyn FnMut(Event) + Send),
}

impl<'a> Streams<'a> {
    /// Streams that read `stdin` and tell `events` of all output.
    pub fn new(
        policy: &Policy,
        stdin: &'a mut Stdin,
        events: &'a mut (dyn FnMut(Event) + Send),
    ) -> Self {
        Self {
            stdin,
            interrupter: Interrupter::default(),
            window: None,
            warden: Warden::default(),
            visits: None,
            stdout: Output::new(policy.max_output, Event::Stdout),
            stderr: Output::new(policy.max_output, Event::Stderr),
            diverged: false,
            events,
        }
    }

    /// Passes on an event that is not output.
    pub fn tell(&mut self, event: Event) {
        (self.events)(event);
    }

    /// Passes on the warden's new warnings.
    pub fn warn(&mut self) {
        let warnings = self.warden.record().new_warnings();
        warnings.into_iter().for_each(|warning| self.tell(Event::Note(warning)));
    }

    /// The standard output so far, without what is held back for the tail.
    pub fn stdout(&self) -> &[u8] {
        self.head_of(&self.stdout.sent)
    }

    /// What [`stdout`](Self::stdout) would be, had this been written.
    pub fn head_of<'b>(&self, output: &'b [u8]) -> &'b [u8] {
        &output[..output.len().min(self.stdout.head())]
    }

    /// Takes the output back to its start, for the next attempt.
    pub fn rewind_output(&mut self) {
        self.stdout.rewind();
        self.stderr.rewind();
    }

    /// Ends the output here, and gives what the caller has had of each stream, in whole characters.
    pub fn hand_over(&mut self) -> [Vec<u8>; 2] {
        self.rewind_output();
        [&mut self.stdout, &mut self.stderr].map(|output| {
            let mut sent = std::mem::take(&mut output.sent);
            let unfinished = sent.utf8_chunks().last().map_or(0, |it| it.invalid().len());
            sent.truncate(sent.len() - unfinished);
            sent
        })
    }

    /// Goes on from another host's [`hand_over`](Self::hand_over).
    pub fn take_over(&mut self, sent: [Vec<u8>; 2]) {
        [self.stdout.sent, self.stderr.sent] = sent;
    }

    pub(crate) fn write_stdout(&mut self, bytes: Vec<u8>) {
        let written = self.stdout.write(bytes);
        self.send(written);
    }

    /// Adds to the job's standard error.
    pub fn write_stderr(&mut self, bytes: Vec<u8>) {
        let written = self.stderr.write(bytes);
        self.send(written);
    }

    fn send(&mut self, (diverged, news): (bool, Option<Event>)) {
        if diverged && !std::mem::replace(&mut self.diverged, true) {
            self.tell(Event::Diverged);
        }
        if let Some(event) = news {
            self.tell(event);
        }
    }

    /// Puts the output of the last attempt that ran into `outcome`.
    pub fn finish(mut self, outcome: &mut Outcome, last_attempt_ran: bool) {
        if last_attempt_ran {
            let fell_short = [self.stdout.stop_here(), self.stderr.stop_here()].contains(&true);
            self.send((fell_short, None));
        }
        for tail in [self.stdout.send_tail(), self.stderr.send_tail()] {
            self.send((false, tail));
        }
        outcome.truncated |= self.stdout.is_cut() || self.stderr.is_cut();
        (outcome.stdout, outcome.stderr) = (self.stdout.sent, self.stderr.sent);
    }
}
