//! Keeping back the output of an attempt whose rerun might not repeat it.
//!
//! What a caller has been shown cannot be taken back. So once an attempt has run a program that
//! [may vary](super::repeatable), its output waits for its end. If that is too far off, the attempt is
//! abandoned with none of that output sent, and the rerun's streams from Linux.

use std::time::Duration;

use tokio::time::Instant;

use super::repeatable::{reads_profile, varying_program, varying_script};
use crate::{Need, UnmetNeed, printable};

/// How long all output waits after an attempt's first program starts. Most climbs come within that.
const FIRST_WAIT: Duration = Duration::from_millis(100);
/// How long varying output waits while its attempt sleeps or waits for input.
const IDLE_WAIT: Duration = Duration::from_millis(1500);
/// How long varying output waits while its attempt computes, which may be far slower in a VM.
const BUSY_WAIT: Duration = Duration::from_secs(10);
/// Each of those two waits takes at most the time limit divided by this.
const IDLE_SHARE: u32 = 8;
const BUSY_SHARE: u32 = 3;
/// An attempt is idle while it uses less processor time than the wait divided by this.
const IDLE_CPU_SHARE: u32 = 20;
const REVIEW_INTERVAL: Duration = Duration::from_millis(100);
/// The held bytes at which an attempt is abandoned. At twice as many they are sent in any case.
const MAX_HELD: usize = 16 << 20;
/// The characters of a program's name that a reason has.
const MAX_NAME: usize = 100;

/// Where an attempt may be made again, if it is abandoned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rerun {
    /// The attempt is the last.
    #[default]
    Never,
    /// The work may not climb, and may still start over on its tier.
    OnSameTier,
    /// The work may climb.
    InLinux,
}

/// Some bytes of one of the two output streams.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

/// The output of one attempt that has yet to be sent.
#[derive(Default)]
pub struct Hold {
    rerun: Rerun,
    /// Whether the script of the next program, which is a shell, has been looked at in full.
    knows_script: bool,
    /// The first thing that the attempt has run which may vary.
    cause: Option<String>,
    first_wait_ends: Option<Instant>,
    /// The output from before the `cause`, and from after it.
    repeatable: Vec<Piece>,
    varying: Vec<Piece>,
    size: usize,
    /// When the first of `varying` was written.
    varying_since: Option<Instant>,
    /// Since when the attempt has been idle, and its processor time by then.
    idle_since: Option<(Instant, Duration)>,
    next_review: Option<Instant>,
}

impl Hold {
    pub fn new(rerun: Rerun) -> Self {
        Self { rerun, ..Self::default() }
    }

    /// Takes note of the script that the attempt's first program, a shell, is about to run.
    pub fn expect_script(&mut self, script: &[u8]) {
        if self.rerun == Rerun::InLinux {
            self.knows_script = true;
            self.cause = self.cause.take().or_else(|| varying_script(script).map(quoted));
        }
    }

    /// Whether the attempt has run programs and may climb, and all that it has done can be repeated.
    pub fn is_repeatable(&self) -> bool {
        self.rerun == Rerun::InLinux && self.first_wait_ends.is_some() && self.cause.is_none()
    }

    /// Takes note of something besides a program that may make a rerun's output differ.
    pub fn note_varying(&mut self, cause: &str) {
        if self.rerun == Rerun::InLinux {
            self.cause.get_or_insert_with(|| cause.into());
        }
    }

    /// Takes note of a program that the attempt has executed, with its arguments.
    pub fn note_program(&mut self, words: &[Vec<u8>], now: Instant) {
        if self.rerun == Rerun::Never {
            return;
        }
        self.first_wait_ends.get_or_insert(now + FIRST_WAIT);
        let is_known = std::mem::take(&mut self.knows_script) && !reads_profile(words);
        if self.rerun == Rerun::InLinux && self.cause.is_none() && !is_known {
            self.cause = varying_program(words).map(|name| quoted(&name));
        }
    }

    /// Takes the attempt's next output, and returns what is to be sent now.
    pub fn write(&mut self, piece: Piece, now: Instant) -> Vec<Piece> {
        let (Piece::Stdout(bytes) | Piece::Stderr(bytes)) = &piece;
        let size = bytes.len() + size_of::<Piece>();
        if self.cause.is_some() {
            self.varying_since.get_or_insert(now);
            self.varying.push(piece);
        } else {
            self.repeatable.push(piece);
            if self.size > MAX_HELD || self.first_wait_ends.is_none_or(|end| end <= now) {
                self.size = 0;
                return std::mem::take(&mut self.repeatable);
            }
        }
        self.size += size;
        self.next_review.get_or_insert(now + REVIEW_INTERVAL);
        if self.size > 2 * MAX_HELD { self.end() } else { Vec::new() }
    }

    /// Returns when to call [`review`](Self::review), if anything is held.
    pub fn next_review(&self) -> Option<Instant> {
        self.next_review
    }

    /// Returns the output that has waited long enough.
    pub fn review(&mut self, now: Instant) -> Vec<Piece> {
        self.next_review = self.varying_since.map(|_| now + REVIEW_INTERVAL);
        std::mem::take(&mut self.repeatable)
    }

    /// Takes the attempt's processor time so far, and returns why it must climb, if its varying output
    /// has waited too long. `limit` is its time limit.
    pub fn check_wait(
        &mut self,
        cpu: Duration,
        limit: Duration,
        now: Instant,
    ) -> Option<UnmetNeed> {
        let waited = now - self.varying_since?;
        let idle_wait = IDLE_WAIT.min(limit / IDLE_SHARE);
        let (idle_since, cpu_by_then) = *self.idle_since.get_or_insert((now, cpu));
        let is_busy = cpu.saturating_sub(cpu_by_then) > idle_wait / IDLE_CPU_SHARE;
        if is_busy {
            self.idle_since = Some((now, cpu));
        }
        let is_overdue = waited >= BUSY_WAIT.min(limit / BUSY_SHARE)
            || (!is_busy && now - idle_since >= idle_wait);
        self.need("streaming output").filter(|_| is_overdue)
    }

    /// Returns why the attempt must climb, if too much of its output is waiting.
    pub fn check_size(&self) -> Option<UnmetNeed> {
        if self.size > MAX_HELD { self.need("streaming output") } else { None }
    }

    /// Returns why the attempt must climb before `doing` what cannot be taken back, if a rerun might do
    /// that in another way.
    pub fn need(&self, doing: &str) -> Option<UnmetNeed> {
        let cause = self.cause.as_ref()?;
        Some(UnmetNeed::new(Need::Other, format!("{doing} after {cause} needs Linux")))
    }

    /// Returns all that is held, and holds nothing from now on.
    pub fn end(&mut self) -> Vec<Piece> {
        let Self { mut repeatable, mut varying, .. } = std::mem::take(self);
        repeatable.append(&mut varying);
        repeatable
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", printable(name, MAX_NAME))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(300);

    fn text(text: &str) -> Piece {
        Piece::Stdout(text.into())
    }

    fn after(program: &str, rerun: Rerun, now: Instant) -> Hold {
        let mut hold = Hold::new(rerun);
        hold.note_program(&[format!("/usr/bin/{program}").into()], now);
        hold
    }

    #[test]
    fn output_that_a_rerun_would_repeat_waits_only_at_first() {
        let now = Instant::now();
        for mut hold in [after("seq", Rerun::InLinux, now), after("date", Rerun::OnSameTier, now)] {
            assert_eq!(hold.write(text("a"), now), []);
            assert_eq!(hold.review(hold.next_review().unwrap()), [text("a")]);
            assert_eq!(hold.next_review(), None);
            assert_eq!(hold.write(text("b"), now + FIRST_WAIT), [text("b")]);
            assert_eq!(hold.check_wait(Duration::ZERO, LIMIT, now + LIMIT), None);
        }
        assert_eq!(after("date", Rerun::Never, now).write(text("a"), now), [text("a")]);
        assert_eq!(Hold::new(Rerun::InLinux).write(text("a"), now), [text("a")]);
    }

    #[test]
    fn varying_output_waits_for_the_end_and_what_came_before_it_does_not() {
        let now = Instant::now();
        let mut hold = after("seq", Rerun::InLinux, now);
        hold.write(text("a"), now);
        hold.note_program(&[b"/usr/bin/date".into()], now);
        assert_eq!(hold.write(text("b"), now + FIRST_WAIT), []);
        assert_eq!(hold.review(now + FIRST_WAIT), [text("a")]);
        assert_eq!(hold.end(), [text("b")]);
    }

    #[test]
    fn a_script_that_has_been_looked_at_stands_for_its_shell() {
        for (script, varies) in [("echo a", false), ("echo $$", true)] {
            let mut hold = Hold::new(Rerun::InLinux);
            hold.expect_script(script.as_bytes());
            hold.note_program(&[b"/usr/bin/bash".into(), b"job.sh".into()], Instant::now());
            assert_eq!(hold.need("").is_some(), varies);
        }
    }

    #[test]
    fn an_idle_attempt_is_abandoned_sooner_than_a_busy_one() {
        let second = Duration::from_secs(1);
        for (cpu_per_second, limit, expected) in
            [(Duration::ZERO, LIMIT, 2), (second, LIMIT, 10), (second, 9 * second, 3)]
        {
            let start = Instant::now();
            let mut hold = after("date", Rerun::InLinux, start);
            hold.write(text("a"), start);
            let mut check = |n| hold.check_wait(cpu_per_second * n, limit, start + second * n);
            let (seconds, unmet) = (0..20).find_map(|n| Some((n, check(n)?))).unwrap();
            assert_eq!(seconds, expected);
            assert_eq!(unmet.reason, "streaming output after `date` needs Linux");
        }
    }

    #[test]
    fn what_is_held_is_bounded() {
        let now = Instant::now();
        let mut hold = after("date", Rerun::InLinux, now);
        assert_eq!(hold.write(Piece::Stdout(vec![0; MAX_HELD]), now).len(), 0);
        assert!(hold.check_size().is_some());
        assert_eq!(hold.write(Piece::Stdout(vec![0; MAX_HELD]), now).len(), 2);
    }
}
