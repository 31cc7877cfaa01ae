//! The channel between rung and its guests, and everything said over it.
//!
//! A [`Channel`] carries many flow-controlled [`Stream`]s over one byte pipe: virtio-console for a
//! VM, a socket pair for a wasm worker. The host opens one stream for each sandbox and exchanges
//! [`ToGuest`] and [`FromGuest`] messages on it. Any further stream to an agent starts with an
//! [`agent`] request. Each stream that a guest opens is one connection to the host's gateway, and
//! carries plain bytes, after any line that names its [`Caller`].
//!
//! Neither end trusts the other: messages, buffers and streams are all bounded.
//!
//! A paused VM holds the agent of the rung that started it, so the encoding must not change: a new
//! variant goes at the end of its enum, and no field is added, moved or removed.

#![forbid(unsafe_code)]

pub mod agent;
mod backlog;
mod caller;
mod channel;
mod codec;
pub mod file;
mod greeting;
pub mod layout;
mod message;
mod placement;

pub use caller::Caller;
pub use channel::{Channel, Incoming, Stream};
pub use codec::{
    CodecError, MAX_CALL, MAX_CHUNK, MAX_MESSAGE, Receiver, Sender, rejoin, retype, split,
};
pub use greeting::{await_greeting, greet, send_greeting};
pub use message::{Ending, Exit, FromGuest, Mount, Program, Setup, ToGuest, Window};
pub use placement::{LinuxState, Need};
