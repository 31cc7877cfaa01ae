use libc::{SIGCHLD, SIGINT, SIGKILL, SIGTERM, SIGTSTP, SIGUSR1};

use super::*;

fn fatal(signals: &Signals) -> Option<Result<i32>> {
    match signals.poll_fatal(&Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

#[test]
fn a_blocked_signal_acts_once_it_is_unblocked() {
    let signals = Signals::new();
    signals.set_mask(u64::MAX);
    assert_eq!(signals.mask() & bit(SIGKILL), 0);
    signals.raise(SIGTERM);
    signals.raise(SIGCHLD);
    assert!(fatal(&signals).is_none());
    assert_eq!(signals.held(), bit(SIGTERM) | bit(SIGCHLD));
    signals.set_mask(bit(SIGTERM));
    assert!(fatal(&signals).is_none());
    signals.set_mask(0);
    assert!(matches!(fatal(&signals), Some(Ok(SIGTERM))));
}

#[test]
fn a_handler_runs_under_its_mask_and_then_the_processs_own_is_restored() {
    let signals = Signals::new();
    signals.set_action(SIGUSR1, Action { mask: bit(SIGINT), ..Action::CAUGHT });
    signals.set_mask(bit(SIGUSR1));
    signals.raise(SIGUSR1);
    signals.raise(SIGUSR1);
    assert!(!signals.has_caught());
    signals.mask_during_call(0);
    let delivery = signals.deliver().unwrap();
    assert_eq!((delivery.info.signal, delivery.old_mask), (SIGUSR1, bit(SIGUSR1)));
    assert_eq!((signals.mask(), signals.held()), (bit(SIGUSR1) | bit(SIGINT), 0));
}

#[test]
fn an_exec_forgets_handlers_and_keeps_what_is_ignored() {
    let signals = Signals::new();
    signals.set_action(SIGINT, Action::IGNORE);
    signals.set_action(SIGCHLD, Action::CAUGHT);
    signals.set_action(SIGTERM, Action::CAUGHT);
    signals.raise(SIGCHLD);
    signals.reset_handlers();
    signals.raise(SIGINT);
    assert!(fatal(&signals).is_none() && !signals.has_caught());
    signals.raise(SIGTERM);
    assert!(matches!(fatal(&signals), Some(Ok(SIGTERM))));
}

#[test]
fn a_call_on_a_file_ends_before_its_process_is_killed() {
    let signals = Signals::new();
    signals.set_in_file_call(true);
    signals.raise(SIGKILL);
    assert!(fatal(&signals).is_none());
    signals.set_in_file_call(false);
    assert!(matches!(fatal(&signals), Some(Ok(SIGKILL))));
}

#[test]
fn stopping_and_queueing_climb() {
    let signals = Signals::new();
    let queued = SignalInfo { signal: 40, ..SignalInfo::default() };
    assert!(signals.send(queued).is_ok() && signals.send(queued).is_err());
    signals.raise(SIGTSTP);
    assert!(matches!(fatal(&signals), Some(Err(Error::Climb(_)))));
}
