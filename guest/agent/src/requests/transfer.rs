//! An upload or a download: a thread that holds the file, and its talk with the host.

use std::io;

use rung_wire::agent::{AgentRequest, Report};
use rung_wire::{CodecError, Receiver, Sender};
use tokio::sync::{mpsc, oneshot};

use super::refusal;
use super::thread::as_user;

/// The thread's way to the host. Each call fails once the host has closed the stream.
pub struct Host(mpsc::Sender<(Report, Option<oneshot::Sender<Vec<u8>>>)>);

impl Host {
    pub fn tell(&self, report: Report) -> io::Result<()> {
        self.0.blocking_send((report, None)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Asks for an upload's next bytes.
    pub fn next_piece(&self) -> io::Result<Vec<u8>> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.blocking_send((Report::WantPiece, Some(answer)));
        answered.blocking_recv().map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Runs `work`, and then tells the host how it ended.
pub async fn serve(
    as_root: bool,
    work: impl FnOnce(&Host) -> io::Result<()> + Send + 'static,
    mut sender: Sender<Report>,
    mut receiver: Receiver<AgentRequest>,
) -> Result<(), CodecError> {
    let (reports, mut new_reports) = mpsc::channel(1);
    let host = Host(reports);
    let working = as_user(as_root, move || work(&host));
    let relay = async {
        while let Some((report, answer)) = new_reports.recv().await {
            sender.send(&report).await?;
            let Some(answer) = answer else { continue };
            let Some(AgentRequest::Piece(bytes)) = receiver.receive().await? else {
                return Err(CodecError::Io(io::ErrorKind::UnexpectedEof.into()));
            };
            let _ = answer.send(bytes);
        }
        Ok(())
    };
    let (done, ()) = tokio::try_join!(async { Ok(working.await) }, relay)?;
    sender.send(&done.map_or_else(refusal, |()| Report::Done)).await
}
