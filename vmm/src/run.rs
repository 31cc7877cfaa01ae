//! A machine's threads: one for each vCPU, and the caller's, which serves the devices.

use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use vmm_sys_util::epoll::{ControlOperation, Epoll, EpollEvent, EventSet};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};
use vmm_sys_util::signal::Killable;

use crate::bus::Bus;
use crate::error::Call;
use crate::layout::Slot;
use crate::memory::to_usize;
use crate::vcpu::{Vcpu, kick_signal};

use crate::{Error, Result, Stop};

/// How long a stopped guest's last bytes wait for the host to make room for them.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const STACK_BYTES: usize = 256 << 10;

// An event's token is the slot of the device to serve, or one of the last two.
const CONSOLE: u64 = 0;
const CONTROL: u64 = u64::MAX - 1;
const VCPU_ENDED: u64 = u64::MAX;

/// All that the device thread waits for. The devices' sources are edge-triggered: an eventfd need
/// not be read, and a channel that the guest is not ready for does not wake the thread again and
/// again.
pub struct Events {
    epoll: Epoll,
    vcpu_ended: Arc<EventFd>,
    control: OwnedFd,
}

impl Events {
    pub fn new(channel: &UnixStream, control: OwnedFd) -> Result<Self> {
        let epoll = Epoll::new().call("epoll_create")?;
        let vcpu_ended = Arc::new(EventFd::new(EFD_NONBLOCK | EFD_CLOEXEC).call("eventfd")?);
        let events = Self { epoll, vcpu_ended, control };
        // This is level-triggered, so that a pause request which the caller has not read pauses the
        // next run too.
        events.watch_control(ControlOperation::Add)?;
        events.add(channel, EventSet::IN | EventSet::OUT | EventSet::READ_HANG_UP, CONSOLE)?;
        events.add(&*events.vcpu_ended, EventSet::IN, VCPU_ENDED)?;
        Ok(events)
    }

    pub fn watch(&self, slot: Slot, doorbell: &EventFd) -> Result<()> {
        self.add(doorbell, EventSet::IN, slot.0.into())
    }

    fn watch_control(&self, operation: ControlOperation) -> Result<()> {
        let event = EpollEvent::new(EventSet::IN, CONTROL);
        self.epoll.ctl(operation, self.control.as_raw_fd(), event).call("epoll_ctl")
    }

    fn add(&self, source: &impl AsRawFd, set: EventSet, token: u64) -> Result<()> {
        let event = EpollEvent::new(set | EventSet::EDGE_TRIGGERED, token);
        self.epoll.ctl(ControlOperation::Add, source.as_raw_fd(), event).call("epoll_ctl")
    }

    fn wait<'a>(&self, timeout_ms: i32, ready: &'a mut [EpollEvent]) -> Result<&'a [EpollEvent]> {
        match self.epoll.wait(timeout_ms, ready) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(&[]),
            count => Ok(&ready[..count.call("epoll_wait")?]),
        }
    }
}

/// Runs until the machine stops. The vCPUs are back in `vcpus` afterwards, in order.
pub fn run(vcpus: &mut Vec<Vcpu>, bus: &Arc<Bus>, events: &Events) -> Result<Stop> {
    // glibc gives each thread a heap of its own, and reads files in /sys and /proc to manage those.
    #[cfg(target_env = "gnu")]
    // SAFETY: this only sets a limit for heaps that are yet to be made.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    // The last run's threads announced their end, and a paused or restored device may have work
    // left.
    let _ = events.vcpu_ended.read();
    for device in bus.virtio() {
        device.ring();
    }
    let mut threads = Threads::default();
    for vcpu in vcpus.drain(..) {
        threads.start(vcpu, Arc::clone(bus), Arc::clone(&events.vcpu_ended))?;
    }
    let by_devices = serve(bus, events);
    let by_vcpus = threads.join(vcpus);
    match (by_devices?, by_vcpus?) {
        (None | Some(Stop::Paused), Some(stop)) => flush_console(bus, events).map(|()| stop),
        (Some(Stop::Paused), None) => finish_pause(vcpus, bus),
        (Some(stop), _) => Ok(stop),
        (None, None) => Err(Error::VcpuPanicked),
    }
}

/// Serves the devices until one stops the machine. Returns `None` once a vCPU's thread has ended.
fn serve(bus: &Bus, events: &Events) -> Result<Option<Stop>> {
    let mut ready = [EpollEvent::default(); 8];
    loop {
        // An edge comes only once, so a pause waits for the rest of its batch.
        let mut pause = false;
        for event in events.wait(-1, &mut ready)? {
            if event.data() == CONTROL {
                pause = true;
                continue;
            }
            if event.event_set().intersects(EventSet::HANG_UP | EventSet::READ_HANG_UP) {
                return Ok(Some(Stop::ChannelClosed));
            }
            let Some(device) = bus.virtio().get(to_usize(event.data())) else {
                return Ok(None);
            };
            if let Some(stop) = device.serve()? {
                return Ok(Some(stop));
            }
        }
        if pause {
            return Ok(Some(Stop::Paused));
        }
    }
}

/// Completes a pause, once the vCPUs are out of the guest.
fn finish_pause(vcpus: &[Vcpu], bus: &Bus) -> Result<Stop> {
    for device in bus.virtio() {
        if let Some(stop) = device.drain()? {
            return Ok(stop);
        }
    }
    for vcpu in vcpus {
        vcpu.notify_guest_of_pause();
    }
    Ok(Stop::Paused)
}

/// Sends what the guest had queued for the host. A guest's write returns before its bytes leave.
fn flush_console(bus: &Bus, events: &Events) -> Result<()> {
    let Some(console) = bus.virtio().get(to_usize(CONSOLE)) else { return Ok(()) };
    // A pause request would turn the wait into a spin.
    events.watch_control(ControlOperation::Delete)?;
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    while console.serve()?.is_none() && console.has_backlog() && Instant::now() < deadline {
        events.wait(50, &mut [EpollEvent::default()])?;
    }
    Ok(())
}

/// The vCPUs' threads. Dropping this ends them, so none can run once RAM is unmapped.
#[derive(Default)]
struct Threads {
    must_exit: Arc<AtomicBool>,
    handles: Vec<JoinHandle<(Vcpu, Result<Option<Stop>>)>>,
}

impl Threads {
    fn start(&mut self, mut vcpu: Vcpu, bus: Arc<Bus>, ended: Arc<EventFd>) -> Result<()> {
        /// Tells the device thread that a vCPU's thread has ended, even by a panic.
        struct NotifyOnDrop(Arc<EventFd>);
        impl Drop for NotifyOnDrop {
            fn drop(&mut self) {
                let _ = self.0.write(1);
            }
        }
        let must_exit = Arc::clone(&self.must_exit);
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let _notify = NotifyOnDrop(ended);
            let ending = vcpu.run(&bus, &must_exit);
            (vcpu, ending)
        });
        self.handles.push(thread.call("starting a vCPU's thread")?);
        Ok(())
    }

    /// Makes every vCPU leave the guest, and returns the first failure, or else the first stop.
    fn join(&mut self, vcpus: &mut Vec<Vcpu>) -> Result<Option<Stop>> {
        self.must_exit.store(true, Ordering::SeqCst);
        for handle in &self.handles {
            // This fails only for a thread that has ended already.
            let _ = handle.kill(kick_signal());
        }
        let mut first = Ok(None);
        for handle in self.handles.drain(..) {
            let ending = handle.join().map_or(Err(Error::VcpuPanicked), |(vcpu, ending)| {
                vcpus.push(vcpu);
                ending
            });
            first = first.and_then(|stop: Option<Stop>| Ok(stop.or(ending?)));
        }
        first
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let _ = self.join(&mut Vec::new());
    }
}
