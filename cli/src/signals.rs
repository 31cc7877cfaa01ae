//! Ctrl-C and its like: rung ends its children first, and then exits.

use std::future::poll_fn;
use std::task::Poll;

use rung_scheduler::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Starts catching the signals. The future gives the number of the first to arrive.
///
/// SIGHUP is left alone, so that `nohup` works. The kernel ends rung's children in any case.
pub fn watch() -> Result<impl Future<Output = i32>> {
    let catch = |kind: SignalKind| match signal(kind) {
        Ok(stream) => Ok((kind.as_raw_value(), stream)),
        Err(error) => Err(Error::failed(format!("cannot catch signals: {error}"))),
    };
    let mut caught = [catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?];
    Ok(poll_fn(move |context| {
        let mut arrived = caught
            .iter_mut()
            .filter_map(|(number, stream)| stream.poll_recv(context).is_ready().then_some(*number));
        arrived.next().map_or(Poll::Pending, Poll::Ready)
    }))
}

/// The status that a shell gives a program which that signal killed.
pub fn status_for(signal: i32) -> u8 {
    crate::words::say("interrupted");
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}
