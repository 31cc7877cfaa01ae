//! The recipes for the guest's kernel, initramfs and root image.
//!
//! It trusts Debian's archive, whose signatures apt checks, and the host's build tools. No job's
//! code or files come near a build.

#![forbid(unsafe_code)]

mod archive;
mod kernel;

pub use archive::Initramfs;
pub use kernel::Kernel;
