use super::*;
use crate::kernel::{Action, MemoryBudget};

const FIRST: Pid = 50_000;

fn memory() -> Reservation {
    MemoryBudget::new(0).reserve(0).unwrap()
}

fn table(limit: u32) -> (ProcessTable, Arc<Signals>) {
    let mut table = ProcessTable::new(limit, Some(FIRST.cast_unsigned()));
    let signals = Arc::new(Signals::new());
    assert_eq!(table.add_first(None, signals.clone(), memory()), FIRST);
    (table, signals)
}

fn fork(table: &mut ProcessTable, parent: Pid) -> Result<Pid> {
    table.add_child(parent, Arc::new(Signals::new()), memory())
}

fn exit(table: &mut ProcessTable, pid: Pid) {
    table.exit(pid, Status::Exited(3), Duration::from_secs(1));
}

#[test]
fn a_zombie_counts_against_the_limit_until_it_is_waited_for() {
    let (mut table, _) = table(2);
    let child = fork(&mut table, FIRST).unwrap();
    assert_eq!(table.reap(FIRST, Target::Any, false).unwrap(), None);
    exit(&mut table, child);
    assert!(fork(&mut table, FIRST).unwrap_err().is(Errno::AGAIN) && table.has_refused_fork);
    let ended = table.reap(FIRST, Target::Process(child), false).unwrap().unwrap();
    assert_eq!((ended.pid, ended.status.encode()), (child, 3 << 8));
    assert_eq!(table.children_cpu(FIRST).unwrap(), Duration::from_secs(1));
    assert!(table.reap(FIRST, Target::Any, false).unwrap_err().is(Errno::CHILD));
    assert!(fork(&mut table, FIRST).is_ok());
}

#[test]
fn more_processes_than_a_sandbox_has_slots_for_climb() {
    let (mut table, _) = table(1000);
    for _ in 1..MAX_RUNNING {
        fork(&mut table, FIRST).unwrap();
    }
    assert!(matches!(fork(&mut table, FIRST), Err(Error::Climb(_))));
}

#[test]
fn orphans_and_ignored_children_leave_no_zombie() {
    let (mut table, signals) = table(10);
    signals.set_action(libc::SIGCHLD, Action::IGNORE);
    let child = fork(&mut table, FIRST).unwrap();
    let grandchild = fork(&mut table, child).unwrap();
    exit(&mut table, child);
    assert_eq!(table.parent_of(grandchild).unwrap(), INIT);
    exit(&mut table, grandchild);
    assert!(!table.has_others());
}

#[test]
fn a_process_that_the_vm_may_have_climbs() {
    let (table, _) = table(10);
    let check = |target| table.send(target, SignalInfo::default());
    assert!(check(Target::Group(FIRST)).is_ok());
    assert!(check(Target::Process(99_999)).unwrap_err().is(Errno::SRCH));
    for target in [Target::Process(INIT), Target::Process(AGENT), Target::Group(500), Target::Any] {
        assert!(matches!(check(target), Err(Error::Climb(_))));
    }
}

#[test]
fn groups_change_by_linuxs_rules() {
    let (mut table, _) = table(10);
    let [left, right] = [(); 2].map(|()| fork(&mut table, FIRST).unwrap());
    assert!(table.set_group(FIRST, FIRST, FIRST).unwrap_err().is(Errno::PERM));
    assert!(table.set_group(FIRST, right, left).unwrap_err().is(Errno::PERM));
    assert!(table.set_group(left, right, right).unwrap_err().is(Errno::SRCH));
    table.set_group(FIRST, left, left).unwrap();
    table.set_group(FIRST, right, left).unwrap();
    assert!(table.start_session(left).unwrap_err().is(Errno::PERM));
    table.note_exec(right);
    assert!(table.set_group(FIRST, right, right).unwrap_err().is(Errno::ACCESS));
    table.start_session(right).unwrap();
    assert_eq!(table.session_of(right).unwrap(), right);
}
