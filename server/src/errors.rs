//! The errors that only a server has.

use rung_api::{Error, ErrorCode};

/// The key may not have what the request asks for.
pub fn forbidden(message: impl ToString) -> Error {
    Error::new(ErrorCode::Forbidden, message)
}

/// There is no such thing, or it is another key's.
pub fn not_found(message: impl ToString) -> Error {
    Error::new(ErrorCode::NotFound, message)
}

/// The session must be resumed first.
pub fn paused(message: impl ToString) -> Error {
    Error::new(ErrorCode::Paused, message)
}

/// The request is over a limit on its size.
pub fn too_large(message: impl ToString) -> Error {
    Error::new(ErrorCode::TooLarge, message)
}

/// The server has no room just now.
pub fn busy(message: impl ToString) -> Error {
    Error::new(ErrorCode::Busy, message).hint("try again shortly")
}

/// The request cannot be carried out in the present state.
pub fn conflict(message: impl ToString) -> Error {
    Error::new(ErrorCode::Conflict, message)
}

/// The server takes no more work.
pub fn draining() -> Error {
    Error::new(ErrorCode::Draining, "the server is stopping")
}
