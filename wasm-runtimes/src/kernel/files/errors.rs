//! The errors of the tree, which speaks WASI, as the kernel's.

use wasmtime_wasi::p1::types::{self, Errno as Wasi};

use crate::host::Halt;
use crate::kernel::{Errno, Error};

impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        match error.downcast() {
            Ok(errno) => linux_errno(errno).into(),
            Err(trap) => match trap.downcast_ref() {
                Some(Halt::Climb(climb)) => Self::Climb(climb.clone()),
                _ => Self::Failed(format!("{trap:#}")),
            },
        }
    }
}

/// Returns Linux's error for one that the tree or the workspace gives.
fn linux_errno(errno: Wasi) -> Errno {
    match errno {
        Wasi::Acces => Errno::ACCESS,
        Wasi::Busy => Errno::BUSY,
        Wasi::Exist => Errno::EXIST,
        Wasi::Fbig => Errno::FBIG,
        Wasi::Inval => Errno::INVAL,
        Wasi::Isdir => Errno::ISDIR,
        Wasi::Loop => Errno::LOOP,
        Wasi::Nametoolong => Errno::NAMETOOLONG,
        Wasi::Noent => Errno::NOENT,
        Wasi::Nospc => Errno::NOSPC,
        Wasi::Notdir => Errno::NOTDIR,
        Wasi::Notempty => Errno::NOTEMPTY,
        Wasi::Perm => Errno::PERM,
        Wasi::Rofs => Errno::ROFS,
        Wasi::Xdev => Errno::XDEV,
        _ => Errno::IO,
    }
}
