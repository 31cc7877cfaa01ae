//! Saving and restoring QEMU's machine, over QMP.
//!
//! QEMU can map memory from a file, and can leave a shared file's memory out of a migration. But a
//! running machine's memory is private. So it migrates, whole, to a second QEMU whose memory is the
//! shared file, and that one then writes the rest of the state.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rung_tiers::printable;
use serde_json::{Value, json};

use super::control::Control;

/// One QEMU's monitor.
pub struct Qmp {
    control: Control,
    is_greeted: bool,
    /// How the last migration ended, once QEMU has said.
    migration: Option<bool>,
}

impl Qmp {
    pub fn new(control: Control) -> Self {
        Self { control, is_greeted: false, migration: None }
    }

    /// Loads the state into a QEMU that has mapped the memory, and runs it.
    pub async fn restore(&mut self, state: &File) -> io::Result<()> {
        self.migrate("migrate-incoming", state.as_fd(), true).await?;
        self.finish().await?;
        self.continue_running().await
    }

    /// Stops the machine, and saves it to `receiver`'s memory file and to `state`.
    pub async fn save(&mut self, receiver: &mut Self, state: &File) -> io::Result<()> {
        let (from, to) = UnixStream::pair()?;
        self.call("stop", json!({})).await?;
        receiver.migrate("migrate-incoming", to.as_fd(), false).await?;
        self.migrate("migrate", from.as_fd(), false).await?;
        drop((from, to));
        self.finish().await?;
        receiver.finish().await?;
        receiver.migrate("migrate", state.as_fd(), true).await?;
        receiver.finish().await
    }

    pub async fn continue_running(&mut self) -> io::Result<()> {
        self.call("cont", json!({})).await.map(drop)
    }

    async fn migrate(
        &mut self,
        command: &str,
        file: BorrowedFd<'_>,
        skip_memory: bool,
    ) -> io::Result<()> {
        let capabilities = [("events", true), ("x-ignore-shared", skip_memory)]
            .map(|(name, state)| json!({ "capability": name, "state": state }));
        self.call("migrate-set-capabilities", json!({ "capabilities": capabilities })).await?;
        if command == "migrate" {
            self.call("migrate-set-parameters", json!({ "max-bandwidth": 1u64 << 40 })).await?;
        }
        self.execute("getfd", json!({ "fdname": "stream" }), &[file]).await?;
        self.migration = None;
        self.call(command, json!({ "uri": "fd:stream" })).await.map(drop)
    }

    /// Waits for the migration's end.
    async fn finish(&mut self) -> io::Result<()> {
        while self.migration.is_none() {
            self.receive().await?;
        }
        if self.migration == Some(true) {
            return Ok(());
        }
        Err(refusal(&self.call("query-migrate", json!({})).await?["error-desc"]))
    }

    async fn call(&mut self, command: &str, arguments: Value) -> io::Result<Value> {
        if !std::mem::replace(&mut self.is_greeted, true) {
            self.execute("qmp_capabilities", json!({}), &[]).await?;
        }
        self.execute(command, arguments, &[]).await
    }

    async fn execute(
        &mut self,
        command: &str,
        arguments: Value,
        files: &[BorrowedFd<'_>],
    ) -> io::Result<Value> {
        let line = json!({ "execute": command, "arguments": arguments }).to_string();
        self.control.send(&line, files).await?;
        loop {
            let mut message = self.receive().await?;
            if let Some(answer) = message.get_mut("return") {
                return Ok(answer.take());
            } else if let Some(error) = message.get("error") {
                return Err(refusal(&error["desc"]));
            }
        }
    }

    async fn receive(&mut self) -> io::Result<Value> {
        let message: Value = serde_json::from_str(&self.control.receive().await?)?;
        if message["event"] == "MIGRATION" {
            match message["data"]["status"].as_str() {
                Some("completed") => self.migration = Some(true),
                Some("failed" | "cancelled") => self.migration = Some(false),
                _ => {}
            }
        }
        Ok(message)
    }
}

fn refusal(why: &Value) -> io::Error {
    io::Error::other(printable(why.as_str().unwrap_or("QEMU's migration failed"), 500))
}
