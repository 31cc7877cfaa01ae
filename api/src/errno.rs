//! Error numbers of file and process operations in a sandbox.

use std::io::ErrorKind;

/// One of Linux's error numbers. Every tier reports Linux's, whatever the host is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Errno(pub i32);

macro_rules! errnos {
    ($($name:ident = $number:literal, $kind:ident;)*) => {
        impl Errno {
            $(
                #[doc = concat!("Linux's `", stringify!($name), "`.")]
                pub const $name: Self = Self($number);
            )*

            /// Returns the standard library's category for this number.
            pub fn kind(self) -> ErrorKind {
                match self {
                    $(Self::$name => ErrorKind::$kind,)*
                    _ => ErrorKind::Other,
                }
            }

            /// Returns the symbolic name, such as `ENOENT`, if this number has a constant here.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

errnos! {
    EPERM = 1, PermissionDenied;
    ENOENT = 2, NotFound;
    ESRCH = 3, Other;
    EIO = 5, Other;
    E2BIG = 7, ArgumentListTooLong;
    EBADF = 9, Other;
    EAGAIN = 11, WouldBlock;
    ENOMEM = 12, OutOfMemory;
    EACCES = 13, PermissionDenied;
    EBUSY = 16, ResourceBusy;
    EEXIST = 17, AlreadyExists;
    EXDEV = 18, CrossesDevices;
    ENOTDIR = 20, NotADirectory;
    EISDIR = 21, IsADirectory;
    EINVAL = 22, InvalidInput;
    EMFILE = 24, Other;
    EFBIG = 27, FileTooLarge;
    ENOSPC = 28, StorageFull;
    EROFS = 30, ReadOnlyFilesystem;
    EPIPE = 32, BrokenPipe;
    ENAMETOOLONG = 36, InvalidFilename;
    ENOSYS = 38, Unsupported;
    ENOTEMPTY = 39, DirectoryNotEmpty;
    ELOOP = 40, Other;
    EOPNOTSUPP = 95, Unsupported;
    ETIMEDOUT = 110, TimedOut;
    ECONNREFUSED = 111, ConnectionRefused;
    ESTALE = 116, StaleNetworkFileHandle;
    EDQUOT = 122, QuotaExceeded;
}

impl From<i32> for Errno {
    fn from(number: i32) -> Self {
        Self(number)
    }
}
