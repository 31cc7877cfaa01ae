//! virtio-console with one generic port, number 1, named `rung`, bridged to a Unix stream.
//!
//! The device has no buffer: bytes go straight between the socket and the guest's queues. A side
//! that does not read therefore stalls the other, and nothing is dropped.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;

use super::queue::Virtqueue;
use super::{Description, Device, DeviceStop, chain};
use crate::memory::{Memory, to_usize};
use crate::snapshot::{Field, record};
use crate::{BadState, Error, Fault};

/// The port's number. Port 0 is set aside for a terminal, so it has queues but is never announced.
const PORT: u32 = 1;
const PORT_NAME: &[u8] = b"rung";
const MULTIPORT: u64 = 1 << 1;

// The events of control messages.
const DEVICE_READY: u16 = 0;
const DEVICE_ADD: u16 = 1;
const PORT_READY: u16 = 3;
const PORT_OPEN: u16 = 6;
const NAME: u16 = 7;

pub struct Console {
    channel: UnixStream,
    state: State,
}

record! {
    #[derive(Default)]
    struct State {
        /// The control events that have yet to be sent to the guest. Asking twice does not lengthen
        /// the list.
        pending_events: Vec<u16>,
        /// Whether a program in the guest has the port open. Until then Linux discards what
        /// arrives.
        open: bool,
        /// How much of the first chain in the outgoing queue has been sent.
        sent: u64,
        backlog: bool,
    }
}

impl Console {
    /// Returns a console on `channel`. It must be served whenever `channel` becomes readable or
    /// writable.
    pub fn new(channel: UnixStream) -> Self {
        Self { channel, state: State::default() }
    }

    fn read_control(&mut self, queue: &mut Virtqueue, memory: &Memory) -> Result<(), Fault> {
        while let Some(mut chain) = queue.pop(memory)? {
            let port = u32::from_le_bytes(chain.reader.read()?);
            let event = u16::from_le_bytes(chain.reader.read()?);
            let yes = u16::from_le_bytes(chain.reader.read()?) != 0;
            match (event, port) {
                (DEVICE_READY, _) if yes => self.state.pending_events = vec![DEVICE_ADD],
                (PORT_READY, PORT) if yes => self.state.pending_events = vec![NAME, PORT_OPEN],
                (PORT_OPEN, PORT) => self.state.open = yes,
                _ => {}
            }
            queue.complete(memory, chain.head, 0)?;
        }
        Ok(())
    }

    fn write_control(&mut self, queue: &mut Virtqueue, memory: &Memory) -> Result<(), Fault> {
        while let Some(&event) = self.state.pending_events.first()
            && let Some(mut chain) = queue.pop(memory)?
        {
            let name = if event == NAME { PORT_NAME } else { &[] };
            for part in [&PORT.to_le_bytes()[..], &event.to_le_bytes(), &1_u16.to_le_bytes(), name]
            {
                chain.writer.write(part)?;
            }
            queue.complete(memory, chain.head, chain.writer.written())?;
            self.state.pending_events.remove(0);
        }
        Ok(())
    }

    /// Sends the guest's output to the host. What was queued before the port closed is still sent.
    fn send(&mut self, queue: &mut Virtqueue, memory: &Memory) -> Result<(), DeviceStop> {
        self.state.backlog = true;
        while let Some(mut chain) = queue.pop(memory)? {
            chain.reader.skip(to_usize(self.state.sent));
            while chain.reader.remaining() > 0 {
                let Some(count) =
                    moved("sending on the channel", chain.reader.send(&self.channel))?
                else {
                    queue.put_back();
                    return Ok(());
                };
                self.state.sent += count as u64;
            }
            self.state.sent = 0;
            queue.complete(memory, chain.head, 0)?;
        }
        self.state.backlog = queue.is_spent();
        Ok(())
    }

    /// Passes the host's input to the guest.
    fn receive(&mut self, queue: &mut Virtqueue, memory: &Memory) -> Result<(), DeviceStop> {
        while self.state.open
            && let Some(mut chain) = queue.pop(memory)?
        {
            // Receiving into no room would look like the end of the stream.
            if chain.writer.remaining() == 0 {
                return Err(Fault::ShortBuffer.into());
            }
            match moved("receiving on the channel", chain.writer.receive(&self.channel))? {
                Some(count) => queue.complete(memory, chain.head, count)?,
                None => {
                    queue.put_back();
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Returns how many bytes a call on the channel moved, or `None` if it would have had to wait.
fn moved(call: &'static str, result: io::Result<usize>) -> Result<Option<usize>, DeviceStop> {
    match result {
        Ok(0) => Err(DeviceStop::ChannelClosed),
        Ok(count) => Ok(Some(count)),
        Err(source) => match source.kind() {
            ErrorKind::WouldBlock => Ok(None),
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Err(DeviceStop::ChannelClosed),
            _ => Err(Error::Os { call, source }.into()),
        },
    }
}

impl Device for Console {
    fn describe(&self) -> Description {
        Description {
            name: "console",
            id: 3,
            features: MULTIPORT,
            // Linux fills each incoming queue with pages, so only the port's are long.
            queue_sizes: &[8, 8, 8, 8, 128, 128],
            // No columns and rows, and then the number of ports.
            config: [0, PORT + 1].map(u32::to_le_bytes).concat(),
        }
    }

    fn serve(&mut self, queues: &mut [Virtqueue], memory: &Memory) -> Result<(), DeviceStop> {
        let [_, _, control_in, control_out, port_in, port_out] = queues else { return Ok(()) };
        self.read_control(control_out, memory)?;
        self.write_control(control_in, memory)?;
        self.send(port_out, memory)?;
        self.receive(port_in, memory)
    }

    fn reset(&mut self) {
        self.state = State::default();
    }

    fn has_backlog(&self) -> bool {
        self.state.backlog
    }

    fn save(&self) -> Vec<u8> {
        self.state.to_bytes()
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), BadState> {
        let state = State::from_bytes(saved)?;
        let pending_events =
            matches!(state.pending_events[..], [] | [DEVICE_ADD] | [NAME, PORT_OPEN] | [PORT_OPEN]);
        if !pending_events || state.sent > chain::MAX_BYTES.into() {
            return Err(BadState::Invalid("console"));
        }
        self.state = state;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
