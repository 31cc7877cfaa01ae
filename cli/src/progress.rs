//! Shows long waits: a spinner on a terminal, and a line for each step of set-up elsewhere.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rung_scheduler::Progress;

use crate::console::say;

#[derive(Default)]
pub struct ProgressDisplay {
    cancelled: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    spinner: Option<ProgressBar>,
    /// When each build that is going on began, and its step.
    builds: HashMap<String, (Instant, String)>,
    announced: bool,
}

impl ProgressDisplay {
    /// Shows what rung is waiting for, on a terminal only, until [`clear`](Self::clear).
    pub fn spin(&self, message: &str) {
        if io::stderr().is_terminal() {
            let mut state = self.state.lock();
            let spinner = state.spinner.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}");
                let spinner = ProgressBar::new_spinner();
                spinner.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                spinner.enable_steady_tick(Duration::from_millis(100));
                spinner
            });
            spinner.set_message(message.to_owned());
        }
    }

    /// Prints a line above any spinner.
    pub fn say(&self, line: impl Display) {
        let spinner = self.state.lock().spinner.clone();
        match spinner {
            Some(spinner) => spinner.suspend(|| say(line)),
            None => say(line),
        }
    }

    pub fn clear(&self) {
        if let Some(spinner) = self.state.lock().spinner.take() {
            spinner.finish_and_clear();
        }
    }

    /// Calls off any set-up that is going on.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
        self.clear();
    }
}

impl Progress for ProgressDisplay {
    fn step(&self, title: &str, step: &str) {
        let line = format!("{title}: {step}");
        let mut state = self.state.lock();
        let (_, shown) =
            state.builds.entry(title.into()).or_insert((Instant::now(), String::new()));
        shown.clone_from(&line);
        let was_announced = std::mem::replace(&mut state.announced, true);
        drop(state);
        if !was_announced {
            self.clear();
            say("first-time set-up, which can take a few minutes and is kept for later runs");
        }
        if io::stderr().is_terminal() { self.spin(&line) } else { say(line) }
    }

    fn done(&self, title: &str) {
        self.clear();
        if let Some((began, _)) = self.state.lock().builds.remove(title) {
            say(format_args!("built {title} in {} s", began.elapsed().as_secs()));
        }
        let other = self.state.lock().builds.values().next().map(|(_, line)| line.clone());
        if let Some(line) = other {
            self.spin(&line);
        }
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}
