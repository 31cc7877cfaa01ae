//! Talks to a jailed QEMU's monitor, which is on the child's channel.

use std::io::{IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde_json::{Value, json};

use crate::child::Running;

pub fn ask(qemu: &mut Running, command: &str, arguments: Value) -> Value {
    send(qemu, command, arguments);
    reply(qemu)
}

pub fn monitor(qemu: &mut Running, line: &str) -> String {
    ask(qemu, "human-monitor-command", json!({"command-line": line})).as_str().unwrap().to_owned()
}

pub fn enable(qemu: &mut Running, capability: &str) {
    set(qemu, capability, true);
}

pub fn set(qemu: &mut Running, capability: &str, state: bool) {
    let capabilities = json!([{"capability": capability, "state": state}]);
    ask(qemu, "migrate-set-capabilities", json!({"capabilities": capabilities}));
}

/// Starts `migrate` or `migrate-incoming` on `stream`.
pub fn start_migration(qemu: &mut Running, command: &str, stream: impl AsFd) {
    let request = json!({"execute": "getfd", "arguments": {"fdname": "stream"}}).to_string();
    let rights = [stream.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(&rights)));
    let data = [IoSlice::new(request.as_bytes())];
    rustix::net::sendmsg(qemu.channel.get_ref(), &data, &mut control, SendFlags::empty()).unwrap();
    reply(qemu);
    send(qemu, command, json!({"uri": "fd:stream"}));
}

/// Waits for a migration to end, which needs the capability `events`. The last event can come
/// before the command's reply.
pub fn finish_migration(qemu: &mut Running) {
    let mut replied = false;
    let mut completed = false;
    while !(replied && completed) {
        let message = next(qemu);
        replied |= message.get("return").is_some();
        if message["event"] == "MIGRATION" {
            assert!(message["data"]["status"] != "failed", "{}", qemu.stderr());
            completed |= message["data"]["status"] == "completed";
        }
    }
}

fn send(qemu: &mut Running, command: &str, arguments: Value) {
    let request = json!({"execute": command, "arguments": arguments});
    qemu.channel.get_mut().write_all(request.to_string().as_bytes()).unwrap();
}

fn reply(qemu: &mut Running) -> Value {
    loop {
        if let Some(value) = next(qemu).get("return") {
            return value.clone();
        }
    }
}

fn next(qemu: &mut Running) -> Value {
    let message: Value = qemu.answer();
    assert!(message.get("error").is_none(), "{message}");
    message
}
