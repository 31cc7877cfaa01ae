//! A session's saved machine, and the host that its memory is tied to.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use rung_tiers::{
    Bundle, Error, Hint, NamedParts, RestoreScope, Result, SavedSandbox, Template, TemplateInfo,
    TierName, TierServices,
};
use serde::{Deserialize, Serialize};

use super::machine::{Machine, ReadyMachine};
use super::spec::Spec;

/// The names of a saved machine's parts, in their order. Each read-only disk is a `DISK`.
const KERNEL: &str = "kernel";
const INITRAMFS: &str = "initramfs";
const DISK: &str = "disk";

/// What a paused session stores about its machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedMachine {
    backend: String,
    processor: String,
    memory_mib: u64,
    cpus: u8,
    template: TemplateInfo,
}

impl SavedMachine {
    fn of(spec: &Spec) -> Self {
        Self {
            backend: spec.backend().as_str().into(),
            processor: processor(),
            memory_mib: spec.memory_mib,
            cpus: spec.cpus,
            template: spec.template.info.clone(),
        }
    }

    fn host(&self) -> String {
        format!("{} on {}", self.backend, self.processor)
    }
}

/// Describes a machine that has been saved in `folder`.
pub fn describe(spec: &Spec, folder: &Path) -> Result<SavedSandbox> {
    let mut parts = NamedParts::default();
    parts.push(KERNEL, spec.kernel.clone());
    parts.push(INITRAMFS, spec.initramfs.clone());
    for disk in &spec.template.disks {
        parts.push(DISK, disk.clone());
    }
    SavedSandbox::new(folder, TierName::Vm, &SavedMachine::of(spec), parts)
}

fn parts(saved: &SavedSandbox) -> NamedParts {
    saved.named_parts(&[KERNEL, INITRAMFS, DISK])
}

/// Returns the read-only disks of a saved machine.
pub fn template(saved: &SavedSandbox) -> Result<Template> {
    let info = saved.description.read::<SavedMachine>()?.template;
    Ok(Template { disks: parts(saved).all(DISK), info, bundle: Bundle::default() })
}

/// Starts a copy of a saved machine, on `qemu` or else on KVM.
pub async fn restore(
    services: &TierServices,
    saved: &SavedSandbox,
    qemu: Option<OsString>,
    scope: RestoreScope,
) -> Result<ReadyMachine> {
    let machine: SavedMachine = saved.description.read()?;
    let spec = Spec {
        qemu,
        kernel: parts(saved).require(KERNEL)?,
        initramfs: parts(saved).require(INITRAMFS)?,
        template: template(saved)?,
        memory_mib: machine.memory_mib,
        cpus: machine.cpus,
    };
    if scope == RestoreScope::Files {
        let disk = Machine::saved_disk(services, &saved.folder).await?;
        return ReadyMachine::greet(Machine::boot(services, &spec, disk).await?).await;
    }
    let there = machine.host();
    let here = SavedMachine::of(&spec).host();
    if there != here {
        let message = format!("the session's memory is for back end {there}, and this is {here}");
        return Err(Error::unsupported(message).hint(Hint::ResumeFilesOnly));
    }
    let restored = ReadyMachine::restore(services, &spec, &saved.folder).await;
    restored.map_err(|error| error.hint(Hint::ResumeFilesOnly))
}

/// Returns the model of the host's first processor.
fn processor() -> String {
    let lines =
        File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let lines = lines.map_while(std::io::Result::ok).take_while(|line| !line.is_empty());
    let value = |line: String| {
        let (key, value) = line.split_once(':')?;
        ["cpu family", "model", "model name"].contains(&key.trim()).then(|| value.trim().to_owned())
    };
    lines.filter_map(value).collect::<Vec<_>>().join("/")
}
