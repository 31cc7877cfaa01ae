//! Why an instance has to be abandoned for a Linux tier.

use rung_wire::Need;
use wasmtime::Trap;
use wasmtime_wasi::p1::types;

use super::Halt;

/// The bytes of an interpreter's reason that are kept.
const MAX_REASON: usize = 300;
/// The bytes of an interpreter's message that are read: a need, and then a reason.
pub const MAX_MESSAGE: u32 = 400;
/// What ends the need in an interpreter's message.
const SEPARATOR: u8 = 0x1f;

/// What an instance needs, and the words for it that the user sees.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Climb {
    /// `None` for a need that has no kind of its own.
    pub need: Option<Need>,
    pub reason: String,
}

impl Climb {
    pub fn new(need: Need, reason: impl Into<String>) -> Self {
        Self { need: Some(need), reason: reason.into() }
    }

    /// A climb whose need has no kind of its own.
    pub fn other(reason: impl Into<String>) -> Self {
        Self { need: None, reason: reason.into() }
    }

    /// The climb of an interpreter that has crashed. What the program does on Linux is the answer.
    pub fn for_trap(trap: Trap) -> Self {
        match trap {
            Trap::StackOverflow => Self::new(Need::Memory, "deep recursion needs a larger stack"),
            trap => Self::other(format!("the interpreter stopped on a {trap}")),
        }
    }

    /// Reads what an interpreter has passed to the host's `climb`: a reason, which a need and
    /// [`SEPARATOR`] may precede. `python/rung_wasm/climbing.py`, `python/c/memory.c` and
    /// `js/lib/climb.js` write needs.
    pub fn decode(message: &[u8]) -> Self {
        let typed = message.iter().position(|byte| *byte == SEPARATOR).and_then(|end| {
            let need = decode_need(str::from_utf8(&message[..end]).ok()?)?;
            Some((Some(need), &message[end + 1..]))
        });
        let (need, reason) = typed.unwrap_or((None, message));
        let reason = String::from_utf8_lossy(&reason[..reason.len().min(MAX_REASON)]);
        Self { need, reason: reason.into_owned() }
    }
}

fn decode_need(text: &str) -> Option<Need> {
    match text {
        // Only an interpreter that an earlier rung has saved says this.
        "process" => Some(Need::Process),
        "socket" => Some(Need::Socket),
        "thread" => Some(Need::Thread),
        "memory" => Some(Need::Memory),
        _ => Some(Need::Package(text.strip_prefix("package ")?.into())),
    }
}

impl From<Climb> for types::Error {
    fn from(climb: Climb) -> Self {
        Self::trap(Halt::Climb(climb).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_is_split_from_its_reason() {
        let pillow = Need::Package("pillow".into());
        for (message, climb) in [
            (
                "process\x1fos.fork needs a process",
                Climb::new(Need::Process, "os.fork needs a process"),
            ),
            ("package pillow\x1fimport PIL", Climb::new(pillow, "import PIL")),
            ("memory\x1fmore", Climb::new(Need::Memory, "more")),
            ("socket\x1fa\x1fb", Climb::new(Need::Socket, "a\x1fb")),
            ("dup2 needs a Linux kernel", Climb::other("dup2 needs a Linux kernel")),
            ("the module a\x1fb needs node", Climb::other("the module a\x1fb needs node")),
        ] {
            assert_eq!(Climb::decode(message.as_bytes()), climb);
        }
    }

    #[test]
    fn a_long_reason_is_cut() {
        let message = format!("thread\x1f{}", "x".repeat(390));
        assert_eq!(Climb::decode(message.as_bytes()).reason.len(), MAX_REASON);
    }
}
