//! A session's saved machine, and what its memory is tied to.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};

use serde::{Deserialize, Serialize};

use super::guest::Greeted;
use super::machine::Machine;
use super::spec::Spec;
use crate::{Context, Error, RestoreScope, Result, SavedSandbox, template};

const HINT: &str = "resume it where it was paused, or with --restart, which keeps only its files";

/// What a paused session stores about its machine. Its parts are the kernel, the initramfs and the
/// read-only disks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Saved {
    backend: String,
    processor: String,
    memory_mib: u64,
    cpus: u8,
    pub template: template::About,
}

impl Saved {
    pub fn of(spec: &Spec) -> Self {
        Self {
            backend: spec.backend().as_str().into(),
            processor: processor(),
            memory_mib: spec.memory_mib,
            cpus: spec.cpus,
            template: spec.template.about.clone(),
        }
    }

    pub(super) async fn thaw(
        &self,
        context: &Context,
        frozen: &SavedSandbox,
        qemu: Option<OsString>,
        how: RestoreScope,
    ) -> Result<Greeted> {
        let ([kernel, initramfs, ..], Some(template)) = (&frozen.parts[..], frozen.foundations().0)
        else {
            return Err(Error::failed("the saved VM names no kernel"));
        };
        let (kernel, initramfs) = (kernel.clone(), initramfs.clone());
        let spec = Spec {
            qemu,
            kernel,
            initramfs,
            template,
            memory_mib: self.memory_mib,
            cpus: self.cpus,
        };
        if how == RestoreScope::Files {
            let disk = Machine::saved_disk(context, &frozen.folder).await?;
            return Greeted::new(Machine::boot(context, &spec, disk).await?).await;
        }
        let [there, here] =
            [self, &Self::of(&spec)].map(|it| format!("{} on {}", it.backend, it.processor));
        if there != here {
            let message =
                format!("the session's memory is for back end {there}, and this is {here}");
            return Err(Error::unsupported(message).hint(HINT));
        }
        let restore =
            async { Greeted::new(Machine::restore(context, &spec, &frozen.folder).await?).await };
        restore.await.map_err(|error| error.hint(HINT))
    }
}

/// The first processor's model.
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
