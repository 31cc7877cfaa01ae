//! The calls that need no workspace, made as a program makes them.

use std::io::Write;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::*;
use crate::kernel::{Call, ProcessMemory, Signals};
use crate::pack::{Attributes, Kind, Pack, SystemTreeWriter};

/// Where a call's buffer is.
const BUFFER: u64 = 8;

struct Program {
    files: ProcessFiles,
    signals: Signals,
    memory: Vec<u8>,
}

impl Program {
    fn new() -> Self {
        let mut system = SystemTreeWriter::default();
        let open = Attributes { mode: 0o755, is_exact: true, ..Attributes::default() };
        for (path, kind, contents) in [
            ("/", Kind::Folder, ""),
            ("/closed", Kind::Folder, ""),
            ("/fd", Kind::Symlink, "/proc/self/fd"),
            ("/note", Kind::File, "words"),
            ("/proc", Kind::PartialFolder, ""),
            ("/proc/self", Kind::Device, ""),
            ("/program", Kind::File, ""),
        ] {
            let mode = if path == "/closed" { 0o700 } else { 0o755 };
            let attributes = Attributes { mode, has_contents: !contents.is_empty(), ..open };
            system.set(path, kind, attributes, contents.into());
        }
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&system.to_bytes().unwrap()).unwrap();
        let pack = Pack::map(&file, &[]).unwrap().with_system(&file).unwrap();
        let tree = Tree::new(pack.into(), ParentLink::new().0, &[]);
        let system = FileSystem::of(&tree, MemoryBudget::new(1 << 20));
        let files = now(ProcessFiles::in_folder(&system, b"/")).unwrap().unwrap();
        Self { files, signals: Signals::new(), memory: vec![0; 1 << 17] }
    }

    /// Returns `None` if the call would wait.
    fn try_call(&mut self, number: i64, given: &[u64]) -> Option<Result<u64>> {
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        let mut memory = ProcessMemory(&mut self.memory);
        now(self.files.serve(&self.signals, &mut memory, Call { number, arguments }))
    }

    fn call(&mut self, number: i64, given: &[u64]) -> Result<u64> {
        self.try_call(number, given).unwrap()
    }

    fn open(&mut self, path: &str, flags: i32) -> Result<u64> {
        ProcessMemory(&mut self.memory).write(BUFFER, format!("{path}\0").as_bytes())?;
        self.call(libc::SYS_open, &[BUFFER, flags.cast_unsigned().into()])
    }
}

fn now<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

#[test]
fn a_pipe_holds_sixteen_pages_and_a_short_write_is_never_split() {
    let mut program = Program::new();
    program.call(libc::SYS_pipe2, &[BUFFER, libc::O_NONBLOCK as u64]).unwrap();
    assert!(program.call(libc::SYS_read, &[3, BUFFER, 1]).unwrap_err().is(Errno::AGAIN));
    assert_eq!(program.call(libc::SYS_write, &[4, BUFFER, 70_000]).unwrap(), 65_536);
    assert_eq!(program.call(libc::SYS_read, &[3, BUFFER, 4095]).unwrap(), 4095);
    assert!(program.call(libc::SYS_write, &[4, BUFFER, 1]).unwrap_err().is(Errno::AGAIN));
    program.call(libc::SYS_read, &[3, BUFFER, 1]).unwrap();
    assert_eq!(program.call(libc::SYS_write, &[4, BUFFER, 3000]).unwrap(), 3000);
    assert!(program.call(libc::SYS_write, &[4, BUFFER, 3000]).unwrap_err().is(Errno::AGAIN));
    assert_eq!(program.call(libc::SYS_write, &[4, BUFFER, 1096]).unwrap(), 1096);
}

#[test]
fn a_pipe_ends_with_the_last_process_that_has_its_other_end() {
    let mut program = Program::new();
    program.call(libc::SYS_pipe, &[BUFFER]).unwrap();
    let child = program.files.fork().unwrap();
    program.call(libc::SYS_close, &[4]).unwrap();
    assert!(program.try_call(libc::SYS_read, &[3, BUFFER, 1]).is_none());
    drop(child);
    assert_eq!(program.call(libc::SYS_read, &[3, BUFFER, 1]).unwrap(), 0);

    assert_eq!(program.open("/fd/3", libc::O_WRONLY).unwrap(), 4);
    program.call(libc::SYS_close, &[3]).unwrap();
    assert!(program.call(libc::SYS_write, &[4, BUFFER, 1]).unwrap_err().is(Errno::PIPE));
    assert!(program.signals.has_fatal());
}

#[test]
fn pipes_count_against_the_jobs_memory() {
    let mut program = Program::new();
    let refusal = (0..17).find_map(|_| program.call(libc::SYS_pipe, &[BUFFER]).err());
    assert!(matches!(refusal, Some(Error::Climb(_))));
}

#[test]
fn copies_of_a_descriptor_share_an_offset_and_a_reopened_file_has_its_own() {
    let mut program = Program::new();
    assert_eq!(program.open("/note", libc::O_CLOEXEC).unwrap(), 3);
    assert_eq!(program.call(libc::SYS_dup2, &[3, 9]).unwrap(), 9);
    assert_eq!(program.call(libc::SYS_read, &[3, BUFFER, 2]).unwrap(), 2);
    assert_eq!(program.call(libc::SYS_read, &[9, BUFFER, 9]).unwrap(), 3);
    assert_eq!(program.open("/fd/9", 0).unwrap(), 4);
    assert_eq!(program.call(libc::SYS_read, &[4, BUFFER, 9]).unwrap(), 5);
    program.files.close_on_exec(b"");
    assert_eq!(program.files.open_fds(), [0, 1, 2, 4, 9]);
}

#[test]
fn what_the_system_tree_cannot_know_climbs() {
    let mut program = Program::new();
    for path in ["/program", "/proc/cpuinfo", "/proc/self", "/proc/self/maps", "/fd", "/fd/0/a"] {
        assert!(matches!(program.open(path, 0), Err(Error::Climb(_))), "{path}");
    }
    for (path, flags, errno) in [
        ("/nothing", 0, Errno::NOENT),
        ("/fd/7", 0, Errno::NOENT),
        ("/closed/a", 0, Errno::ACCESS),
        ("/note", libc::O_WRONLY, Errno::ACCESS),
        ("/new", libc::O_CREAT, Errno::ACCESS),
        ("/note/", 0, Errno::NOTDIR),
    ] {
        assert!(program.open(path, flags).unwrap_err().is(errno), "{path}");
    }
}

#[test]
fn no_argument_makes_a_call_panic() {
    let values =
        [0, 1, 3, 4, BUFFER, 0x1000, (1 << 17) - 1, 1 << 31, 1 << 63, u64::MAX - 99, u64::MAX];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _context = runtime.enter();
    let mut state = 1_u64;
    for number in 0..460 {
        let mut program = Program::new();
        program.open("/note", 0).unwrap();
        program.open("/", 0).unwrap();
        for _ in 0..200 {
            let arguments: [u64; 6] = std::array::from_fn(|_| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                values[usize::try_from(state >> 33).unwrap() % values.len()]
            });
            let result = program.try_call(number, &arguments);
            assert!(!matches!(result, Some(Err(error)) if error.is(Errno::NOSYS)));
        }
    }
}
