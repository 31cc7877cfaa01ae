//! What the user sees of a job or a cell, while it runs and when it has ended.

use rung_api::{Backend, Event, Moved, Status, TierName};
use rung_scheduler::{Cell, Job, Outcome, Scheduler};

use crate::console;
use crate::printer::Printer;
use crate::progress::ProgressDisplay;
use crate::stop::Stop;

/// Prints a job's events and its outcome, as text or as JSON.
pub struct Reporter<'a> {
    pub scheduler: &'a Scheduler,
    pub progress: &'a ProgressDisplay,
    pub printer: &'a Printer,
    pub stop: &'a Stop,
    pub job: &'a Job,
    pub json: bool,
    pub verbose: bool,
    /// The backend whose weaknesses have been printed, so that they are printed only once.
    pub described: Option<Backend>,
}

impl Reporter<'_> {
    pub fn event(&self, event: Event) {
        match event {
            Event::Climbed(_) => self.progress.spin("starting a VM"),
            Event::Installing => self.progress.spin(&format!("installing {}", self.job.packages)),
            Event::Started => self.progress.clear(),
            Event::Note(note) => {
                self.progress.clear();
                self.printer.say(note);
            }
            _ if self.json => {}
            event => {
                self.progress.clear();
                match event {
                    Event::Moved(moved) => {
                        if let Some(line) = losses(&moved, self.job.native) {
                            self.printer.say(line);
                        }
                    }
                    output => self.printer.print(output),
                }
            }
        }
    }

    /// Prints the outcome of a job, or of its `cell`.
    pub fn outcome(&mut self, outcome: &Outcome, cell: Option<&Cell>) {
        self.progress.clear();
        if !self.json {
            self.warn(outcome, cell);
        }
        if self.verbose
            && let Some(line) = console::summary(outcome, cell.is_some() && self.job.tier.is_none())
        {
            self.printer.say(line);
        }
        if self.json {
            self.printer.print(Event::Stdout(console::json_line(outcome)))
        } else {
            console::explanation(outcome).for_each(|line| self.printer.say(line))
        }
    }

    /// Says what a reader of the JSON would see in its fields.
    fn warn(&mut self, outcome: &Outcome, cell: Option<&Cell>) {
        let printer = self.printer;
        // Output that was cut explains itself, unless the job failed in another way too.
        if outcome.truncated && outcome.status != Status::Quota {
            printer.say("the job's output or value was cut at its limit");
        }
        if let Some(first) = outcome.hidden.first() {
            let more = match outcome.hidden.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            printer.say(format_args!(
                "hid {first:?}{more} from the job; --show PATTERN grants such files"
            ));
        }
        // For a job that failed, the hint says so.
        let has_hint = outcome.hint.is_some() && outcome.exit_code != Some(0);
        if !outcome.denied_hosts.is_empty() && !has_hint {
            let hosts = &outcome.denied_hosts[..outcome.denied_hosts.len().min(5)];
            printer.say(format_args!(
                "denied the job {}; --allow-net grants a host",
                hosts.join(", ")
            ));
        }
        if outcome.restarted && cell.is_some_and(Cell::is_restart) {
            printer.say("restarted the interpreter, with no variables; files and installs remain");
        } else if outcome.restarted {
            printer.say("the interpreter has ended, and its variables with it; the files remain");
        }
        if outcome.backend.is_none() || outcome.backend == self.described {
            return;
        }
        self.described = outcome.backend;
        if outcome.backend == Some(Backend::Emulated)
            && let Err(why) = self.scheduler.check_kvm()
        {
            printer.say(format_args!("the VM was emulated, because {why}"));
        }
        for layer in &outcome.weakened {
            printer.say(format_args!("the jail was weakened: {layer}"));
        }
    }
}

fn losses(moved: &Moved, tier: TierName) -> Option<String> {
    let place = if tier == TierName::Vm { "the VM" } else { "Linux" };
    let what = if moved.lost.is_empty() { "its variables".into() } else { moved.lost.join(", ") };
    (!moved.whole).then(|| format!("the session moved to {place} without {what}"))
}
