//! The stream of a further context.

use std::sync::Arc;

use rung_wire::agent::{AgentRequest, ContextOptions, Report};
use rung_wire::{CodecError, FromGuest, Receiver, Sender, ToGuest};

use super::refusal;
use crate::program::Sandbox;
use crate::program::group_entry::check_root;
use crate::program_stream::{FileQueue, ProgramStream};

/// Runs the context's programs until the host closes the stream, or says what it should not.
pub async fn serve(
    options: ContextOptions,
    sandbox: Arc<Sandbox>,
    mut sender: Sender<Report>,
    receiver: Receiver<AgentRequest>,
) -> Result<(), CodecError> {
    if let Err(error) = check_root(options.as_root) {
        return sender.send(&refusal(error)).await;
    }
    let opened = sandbox.contexts.open(options);
    sender.send(&Report::Done).await?;

    let (sender, receiver) = rung_wire::retype(sender, receiver);
    let (replay_calls, mut files) = FileQueue::new();
    let context = opened.context();
    let mut stream =
        ProgramStream::new(sender, receiver, sandbox.clone(), context.clone(), Some(replay_calls));
    // This tells the host that its programs can be detached.
    if stream.queue(&FromGuest::Ready).is_err() {
        return Ok(());
    }
    while let Ok(Some(ToGuest::Forget)) = stream.serve(&mut files).await {
        match context.replay() {
            Some(view) => view.mark_stale(),
            None => sandbox.forget_files(),
        }
    }
    Ok(())
}
