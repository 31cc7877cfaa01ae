//! Answering a guest's requests for the files of its workspace.

use rung_wire::{FromGuest, ToGuest, file};

use super::Sandbox;
use crate::{Error, Result, Workspace, block_in_place};

/// Carries out a guest's file request, without holding up other tasks if it waits for the disk.
pub fn serve_file_request(workspace: &mut Workspace, request: file::Request) -> file::Result {
    // Names and attributes are in memory, unless they are the host's.
    let has_data = matches!(
        request,
        file::Request::Read { .. } | file::Request::Write { .. } | file::Request::SetAttr(..)
    );
    if has_data || workspace.grants().has_host_files() {
        block_in_place(|| workspace.handle(request))
    } else {
        workspace.handle(request)
    }
}

impl Sandbox {
    /// Tells the guest, before its next program, that its workspace has changed.
    pub fn forget_files(&mut self) -> Result<()> {
        self.queue(&ToGuest::Forget)
    }

    /// Between programs: waits for the guest's next file request, which must then be
    /// [answered](Self::answer_file_request). Fails if the sandbox has broken. It is cancel-safe.
    pub async fn next_file_request(&mut self) -> Result<file::Request> {
        let connection = &mut self.connection;
        while connection.sender.flush().await.is_ok()
            && let Ok(Some(message)) = connection.receiver.receive().await
        {
            if let FromGuest::File(request) = message {
                return Ok(request);
            }
        }
        connection.is_broken = true;
        Err(Error::failed("the sandbox has stopped"))
    }

    /// Answers the request that [`next_file_request`](Self::next_file_request) returned.
    pub fn answer_file_request(&mut self, result: file::Result) -> Result<()> {
        self.queue(&ToGuest::File(result))
    }
}
