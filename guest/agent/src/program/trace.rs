//! Learns of each program that is executed, from a seccomp filter that holds up `execve`.
//!
//! This is a record and not a guard: a process can change its arguments after they have been read.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use rung_wire::FromGuest;
use tokio::sync::{Mutex, mpsc};

use super::Events;

const MAX_WORDS: usize = 32;
const MAX_WORD: usize = 256;
/// Past these, a process waits for the host before it executes anything.
const BACKLOG: usize = 256;
const X86_64: u32 = 0xc000_003e;

type Words = Vec<Vec<u8>>;

/// The programs that have been executed, and that the host has not been told of.
#[derive(Default)]
pub struct Trace(OnceLock<Mutex<Queue>>);

struct Queue {
    executed: mpsc::Receiver<Words>,
    /// The first of them, while it is on its way to the host.
    held: Option<Words>,
}

impl Trace {
    /// Covers every process that the agent starts from now on. Returns whether that is new: it is
    /// not where the kernel lacks the means.
    pub fn start(&self) -> bool {
        if self.0.get().is_some() {
            return false;
        }
        // The thread comes first, since with a filter and no listener nothing could be executed.
        let (sender, executed) = mpsc::channel(BACKLOG);
        let (give, listener) = std::sync::mpsc::channel();
        let (ready, is_ready) = std::sync::mpsc::channel();
        let watch = move || {
            let Ok(listener) = listener.recv() else { return };
            // SAFETY: it has its listener, and from now on uses only files that it opens itself.
            let _ = ready.send(unsafe { crate::workspace::hosted::unshare_descriptors(None) });
            watch(&listener, &sender);
        };
        let is_started = std::thread::Builder::new().spawn(watch).is_ok()
            && install_filter().is_ok_and(|listener| give.send(listener).is_ok());
        if is_started {
            // The thread copies the descriptors, which must not include the next program's pipes.
            let _ = is_ready.recv();
            self.0.get_or_init(|| Mutex::new(Queue { executed, held: None }));
        }
        is_started
    }

    /// Sends each program on as it is executed, unless another caller is doing so. Cancelling it
    /// loses nothing.
    pub async fn forward(&self, events: &Events) -> Infallible {
        if let Some(queue) = self.0.get() {
            let mut queue = queue.lock().await;
            while !events.is_closed() {
                if queue.held.is_none() {
                    queue.held = queue.executed.recv().await;
                }
                let Some(words) = queue.held.clone() else { break };
                if events.send(FromGuest::Executed(words)).await.is_ok() {
                    queue.held = None;
                }
            }
        }
        std::future::pending().await
    }

    /// Takes the programs that are waiting now, unless they are being forwarded. A process in the
    /// background cannot make it endless.
    pub fn take_waiting(&self) -> Vec<Words> {
        let Some(Ok(mut queue)) = self.0.get().map(Mutex::try_lock) else { return Vec::new() };
        let next = || queue.held.take().or_else(|| queue.executed.try_recv().ok());
        std::iter::from_fn(next).take(BACKLOG + 1).collect()
    }
}

#[expect(clippy::cast_possible_truncation, reason = "small constants")]
fn install_filter() -> io::Result<OwnedFd> {
    let step = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = BPF_LD | BPF_W | BPF_ABS;
    let equals = BPF_JMP | BPF_JEQ | BPF_K;
    let mut steps = [
        step(load, 4, 0, 0),
        step(equals, X86_64, 0, 3),
        step(load, 0, 0, 0),
        step(equals, libc::SYS_execve as u32, 2, 0),
        step(equals, libc::SYS_execveat as u32, 1, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_TSYNC
        | libc::SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    // SAFETY: the kernel copies the filter, which outlives the call.
    let listener = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const filter)
    };
    if listener < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call has just made this descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

#[expect(clippy::cast_possible_truncation, reason = "a small constant")]
fn watch(listener: &OwnedFd, executed: &mpsc::Sender<Words>) {
    loop {
        // SAFETY: it has only integers, and the kernel wants them zero.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        let listener = listener.as_raw_fd();
        // SAFETY: this request fills one `seccomp_notif`.
        if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
            match io::Error::last_os_error().raw_os_error() {
                Some(libc::EINTR | libc::ENOENT) => continue,
                _ => return,
            }
        }
        let _ = describe(&call).map(|words| executed.blocking_send(words));
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails if the process has died.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }
}

/// Returns the path and the arguments, or `None` for a search of the `PATH` that is about to find nothing.
fn describe(call: &libc::seccomp_notif) -> Option<Words> {
    let first = usize::from(i64::from(call.data.nr) == libc::SYS_execveat);
    let Ok(memory) = File::open(format!("/proc/{}/mem", call.pid)) else {
        return Some(vec![b"(unreadable)".into()]);
    };
    let string = |address| {
        let mut bytes = [0; MAX_WORD];
        let count = memory.read_at(&mut bytes, address).unwrap_or(0);
        bytes[..count].split(|byte| *byte == 0).next().unwrap_or_default().to_vec()
    };
    let path = string(call.data.args[first]);
    // What is under /proc and /dev looks otherwise from here.
    let is_plain = |path: &&Path| !path.starts_with("/proc") && !path.starts_with("/dev");
    let whole = Some(Path::new(std::ffi::OsStr::from_bytes(&path))).filter(is_plain);
    if whole.is_some_and(|whole| whole.is_absolute() && path.len() < MAX_WORD && is_absent(whole)) {
        return None;
    }
    let pointer = |index: u64| {
        let mut bytes = [0; 8];
        memory.read_exact_at(&mut bytes, call.data.args[first + 1].wrapping_add(8 * index)).ok()?;
        Some(u64::from_le_bytes(bytes)).filter(|address| *address != 0)
    };
    let arguments = (0..).map_while(pointer).skip(1).take(MAX_WORDS).map(string);
    Some([path].into_iter().chain(arguments).collect())
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
