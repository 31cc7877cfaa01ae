//! One sandbox: an interpreter's instance or a command's processes, and the stream on which the parent
//! drives it.

mod run;

use std::sync::Arc;

use rung_wire::file::{self, NodeId};
use rung_wire::{
    CodecError, Ending, Exit, FromGuest, MAX_CHUNK, Program, Receiver, Sender, Setup, Stream,
    ToGuest,
};
use tokio::sync::mpsc;

use self::run::{leave_kernel, run};
use crate::host::{Climb, Host, InstanceSender, LinuxChanges, ParentLink};
use crate::instance::{Instance, Spare};
use crate::kernel::{Kernel, Settings};
use crate::relay::{forward, listen, queue_all};
use crate::worker::Shared;

/// Serves one stream to its end.
pub async fn serve(shared: &Arc<Shared>, stream: Stream) {
    let (sender, mut receiver) = rung_wire::split(stream);
    let Ok(Some(ToGuest::Open(setup))) = receiver.receive().await else { return };
    let (link, outgoing, to_instance) = ParentLink::new();
    let settings = Settings {
        setup: setup.into(),
        linux_changes: Arc::default(),
        folder: None,
        pid: None,
        cpus: 1,
        kernel_names: None,
    };
    // If the stream breaks, there is nobody left to tell.
    let _ = SandboxStream { sender, receiver, outgoing, to_instance, settings }
        .serve(shared, link)
        .await;
    // Now it gets the slot that has just been reset, whose pages are still mapped.
    if let Ok(mut spare) = shared.spare.try_lock()
        && spare.is_none()
    {
        *spare = Spare::new(shared).await.ok();
    }
}

/// The stream, and the far ends of the instance's [`ParentLink`].
struct SandboxStream {
    sender: Sender<FromGuest>,
    receiver: Receiver<ToGuest>,
    outgoing: mpsc::Receiver<FromGuest>,
    to_instance: InstanceSender,
    settings: Settings,
}

impl SandboxStream {
    async fn serve(mut self, shared: &Arc<Shared>, link: ParentLink) -> Result<(), CodecError> {
        self.sender.queue(&FromGuest::Ready)?;
        let kernels_link = link.share();
        // The link, until the first program that needs an interpreter.
        let mut unused_link = Some(link);
        let mut instance: Option<Instance<'_>> = None;
        // An interpreter's state, on its way in.
        let mut state = Vec::new();
        while let Some(message) = self.receiver.receive().await? {
            let Some(program) = self.take_message(shared, message, instance.as_mut()) else {
                continue;
            };
            let is_command =
                matches!(program, Program::Command(_) | Program::CommandWithoutInput(_));
            if let Some(link) = unused_link.take_if(|_| !is_command) {
                instance = Some(new_instance(shared, &self.settings.setup, link).await);
            }
            let has_no_input =
                program.declares_no_input() || matches!(program, Program::CommandWithoutInput(_));
            let kernel = Kernel::new(
                shared.clone(),
                self.take_settings(),
                kernels_link.share(),
                has_no_input,
            );
            self.to_instance.forget_interrupt();
            let is_saving = program == Program::Save;
            let is_cell = program.is_cell();
            if program == Program::FindOpenFiles {
                self.report_open_files(instance.as_ref())?;
            }
            let own_cpu =
                instance.as_ref().map(|it| it.store.data().cpu.clone()).unwrap_or_default();
            let before = own_cpu.used();
            let cpu = || own_cpu.used() - before + kernel.cpu();
            let _running = shared.ticker.run();
            // Output waits while the instance runs, and goes in one write when it yields.
            let result = tokio::select! {
                biased;
                () = listen(&mut self.receiver, &self.to_instance, cpu, || kernel.interrupt()) => Ok(Ending::Stopped),
                result = run(&kernel, &mut instance, program, &mut state) => result,
                error = forward(&mut self.outgoing, &mut self.sender) => return Err(error),
            };
            leave_kernel(&mut instance);
            queue_all(None, &mut self.outgoing, &mut self.sender)?;
            for message in self.to_instance.take_deferred() {
                self.sender.queue(&message)?;
            }
            if kernel.has_refused_fork() {
                self.sender.queue(&FromGuest::Report(b"hit_pids 0\n".into()))?;
            }
            let mut ending = match result {
                Ok(ending) => ending,
                Err(Climb { need, reason }) => {
                    if let Some(need) = need {
                        self.sender.queue(&FromGuest::Need(need))?;
                    }
                    Ending::Escalate(reason)
                }
            };
            // As when a process exits. Nothing can rewind to before a cell that has ended so.
            if is_cell && matches!(ending, Ending::Code(_)) {
                for node in open_nodes(instance.as_ref()) {
                    self.sender.queue(&FromGuest::File(file::Request::Close(node)))?;
                }
            }
            // The program is over, so no stop may cut this short.
            if let (Some(kept), Ending::Returned(_)) = (&mut instance, &ending)
                && let Err(error) = self.finish_program(kept, is_saving).await
            {
                ending = Ending::Failed(format!("{error:#}"));
            }
            let host = instance.as_mut().map(|instance| instance.store.data_mut());
            let peak_memory = host.as_ref().map_or(0, |host| host.memory.peak());
            let peak_memory = peak_memory.max(kernel.memory.peak());
            if let (Some(host), Ending::Returned(_) | Ending::Escalate(_) | Ending::Stopped) =
                (host, &ending)
            {
                for piece in host.readings.take().chunks(MAX_CHUNK) {
                    self.sender.queue(&FromGuest::Readings(piece.into()))?;
                }
            }
            let exit = Exit { ending, cpu: cpu(), peak_memory };
            self.sender.send(&FromGuest::Ended(exit)).await?;
        }
        Ok(())
    }

    /// Acts on a message that comes between programs, and returns the next program if it names that.
    fn take_message(
        &mut self,
        shared: &Shared,
        message: ToGuest,
        instance: Option<&mut Instance<'_>>,
    ) -> Option<Program> {
        let settings = &mut self.settings;
        match message {
            ToGuest::Run(program) => return Some(program),
            ToGuest::Open(setup) => {
                if let Some(instance) = instance {
                    instance.store.data_mut().memory.set(setup.memory);
                }
                settings.setup = setup.into();
            }
            ToGuest::LinuxState(linux) => {
                settings.linux_changes = LinuxChanges::new(&linux, &shared.pack).into();
            }
            ToGuest::Folder(folder) => settings.folder = Some(folder),
            ToGuest::Pid(pid) => settings.pid = Some(pid),
            ToGuest::Cpus(cpus) => settings.cpus = cpus,
            ToGuest::KernelNames(names) => settings.kernel_names = Some(names.into()),
            other => self.to_instance.deliver(other),
        }
        None
    }

    /// Returns the next program's settings, and forgets those that hold for it alone.
    fn take_settings(&mut self) -> Settings {
        Settings {
            setup: self.settings.setup.clone(),
            linux_changes: std::mem::take(&mut self.settings.linux_changes),
            folder: self.settings.folder.take(),
            pid: self.settings.pid.take(),
            cpus: self.settings.cpus,
            kernel_names: self.settings.kernel_names.clone(),
        }
    }

    fn report_open_files(&mut self, instance: Option<&Instance<'_>>) -> Result<(), CodecError> {
        let ids: Vec<_> = open_nodes(instance).iter().map(|node| node.0.to_string()).collect();
        let ids = ids.join(" ");
        self.sender.queue(&FromGuest::Report(format!("open_files {}\n{ids}", ids.len()).into()))
    }

    /// Makes sure that the instance can come back to this point, and reports its state if asked.
    async fn finish_program(
        &mut self,
        instance: &mut Instance<'_>,
        is_saving: bool,
    ) -> wasmtime::Result<()> {
        if !is_saving {
            return instance.copy_if_needed().await;
        }
        let state = instance.copy().await?;
        let [head, tail] = state.encode_ends()?;
        let record = format!("state {}\n", head.len() + state.pages().len() + tail.len());
        for part in [record.as_bytes(), &head, state.pages(), &tail] {
            for piece in part.chunks(MAX_CHUNK) {
                self.sender.send(&FromGuest::Report(piece.into())).await?;
            }
        }
        Ok(())
    }
}

fn open_nodes(instance: Option<&Instance<'_>>) -> Vec<NodeId> {
    instance.map(|instance| instance.store.data().open_nodes()).unwrap_or_default()
}

async fn new_instance<'a>(shared: &'a Shared, setup: &Setup, link: ParentLink) -> Instance<'a> {
    let host = Host::new(setup, shared.pack.clone(), link);
    match shared.spare.lock().await.take() {
        Some(spare) => Instance::from_spare(shared, spare, host),
        None => Instance::new(shared, host),
    }
}
