//! The channel between rung and its guests, and everything said over it.
//!
//! A [`Channel`] carries many flow-controlled [`Stream`]s over one byte pipe: virtio-console for a
//! VM, a socket pair for a wasm worker. The host opens one stream for each sandbox and exchanges
//! [`ToGuest`] and [`FromGuest`] messages on it. Each stream that a guest opens is one connection
//! to the host's gateway, and carries plain bytes.
//!
//! Neither end trusts the other: messages, buffers and streams are all bounded. Both ends come
//! from one build of rung, so the encoding has no version.

#![forbid(unsafe_code)]

mod channel;
mod codec;
pub mod file;
pub mod layout;
mod message;

pub use channel::{Channel, Incoming, Stream};
pub use codec::{CodecError, MAX_CHUNK, MAX_MESSAGE, Receiver, Sender, split};
pub use message::{Ending, Exit, FromGuest, Mount, Program, Setup, ToGuest};
