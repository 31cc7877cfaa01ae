//! Shows long waits: a spinner on a terminal, and a line for each step of set-up elsewhere.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use rung_scheduler::Progress;

use crate::words::say;

#[derive(Default)]
pub struct Meter {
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

impl Meter {
    /// Shows what rung is waiting for, on a terminal only, until [`clear`](Self::clear).
    pub fn spin(&self, message: &str) {
        if io::stderr().is_terminal() {
            let mut state = self.state();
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

    pub fn clear(&self) {
        if let Some(spinner) = self.state().spinner.take() {
            spinner.finish_and_clear();
        }
    }

    /// Calls off any set-up that is going on.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
        self.clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for Meter {
    fn step(&self, title: &str, step: &str) {
        let line = format!("{title}: {step}");
        self.state().builds.entry(title.into()).or_insert((Instant::now(), String::new())).1 =
            line.clone();
        if !std::mem::replace(&mut self.state().announced, true) {
            self.clear();
            say("first-time set-up, which can take a few minutes and is kept for later runs");
        }
        match io::stderr().is_terminal() {
            true => self.spin(&line),
            false => say(line),
        }
    }

    fn done(&self, title: &str) {
        self.clear();
        if let Some((began, _)) = self.state().builds.remove(title) {
            say(format_args!("built {title} in {} s", began.elapsed().as_secs()));
        }
        let other = self.state().builds.values().next().map(|(_, line)| line.clone());
        other.iter().for_each(|line| self.spin(line));
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}
