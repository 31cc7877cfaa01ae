//! One system call, as a program makes it on x86-64 Linux.

use super::Error;

/// A system call's number, which is one of `libc::SYS_*`, and its arguments.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub number: i64,
    pub arguments: [u64; 6],
}

impl Call {
    /// Returns the climb for a call that this kernel does not have.
    pub fn unknown(&self) -> Error {
        match self.number {
            libc::SYS_socket | libc::SYS_socketpair => {
                Error::needs(rung_wire::Need::Socket, "a socket needs a Linux kernel")
            }
            number => Error::unsupported(format_args!("the system call {number}")),
        }
    }
}

/// Returns an argument of type `int`. Linux ignores the upper half of its register.
#[expect(clippy::cast_possible_truncation, reason = "the upper half is to be ignored")]
pub fn int(argument: u64) -> i32 {
    argument as i32
}
