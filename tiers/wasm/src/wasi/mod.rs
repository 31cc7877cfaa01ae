//! The wasm tier for anyone's WASI program. Each job has a process of its own.

mod compiler;
mod job;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rung_jail::{Budget, Profile};
use rung_store::{Check, Format, PathContext, Recipe, Store};
use rung_tiers::{
    Backend, ByteSize, CacheKind, Connection, Error, Job, JobContext, JobSettings, Language, Link,
    Need, RestoreScope, Result, Role, Sandbox, SandboxBackend, SavedSandbox, Streams, Tier,
    TierName, TierServices, Work, blocking, enter_jail, limit_memory,
};
use rung_wasm_runtimes::wasi;
use rung_wire::{Channel, FromGuest, ToGuest};
use sha2::{Digest, Sha256};

pub(crate) use self::compiler::COMPILER;
pub use self::job::wasi_program;

pub(crate) const RUNNER: Role = Role::new(c"rung-wasi", "the WASI program's process", serve);

/// The one file in a compiled program's cache entry.
const NATIVE: &str = "native";
const FORMAT: Format = Format { kind: CacheKind::WASI_PROGRAM, version: 1 };
/// What the process may use beside the job's memory and its code: stacks, handles and copies.
const OVERHEAD: u64 = 512 << 20;
const LOAD_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs WASI commands on wasmtime.
pub struct WasiTier {
    services: TierServices,
    /// A lock for each tenant, which compiles one program at a time.
    compile_locks: parking_lot::Mutex<HashMap<Arc<str>, Arc<tokio::sync::Mutex<()>>>>,
}

/// A process that has one WASI program.
struct WasiBackend;

impl WasiTier {
    /// The bytes that every module and component starts with.
    pub const MAGIC: &[u8] = b"\0asm";
    /// The size of the largest program.
    pub const MAX_PROGRAM: ByteSize = ByteSize::mib(128);

    /// Starts nothing until the first job.
    pub fn new(services: TierServices) -> Self {
        Self { services, compile_locks: parking_lot::Mutex::default() }
    }

    /// Returns the program's native code, compiled first if need be. This process never reads it as
    /// code.
    async fn native_code(&self, wasm: &[u8], tenant: &Arc<str>) -> Result<File> {
        let digest = format!("{:x}", Sha256::digest(wasm));
        // Without the tenant in the key, one could tell from the wait what another has run.
        let recipe = Recipe::new(CacheKind::WASI_PROGRAM, compiler::TITLE, wasm.len() as u64 >> 18)
            .input(&digest)
            .input(tenant.as_bytes())
            .input(wasi::compiler_fingerprint().map_err(Error::failed)?);
        if let Some(native) = self.find(&recipe, &digest).await? {
            return Ok(native);
        }
        let lock = self.compile_locks.lock().entry(tenant.clone()).or_default().clone();
        let _compiling = lock.lock().await;
        let draft = loop {
            if let Some(native) = self.find(&recipe, &digest).await? {
                return Ok(native);
            }
            if let Some(draft) = self.services.draft(&recipe).await? {
                break draft;
            }
        };
        tracing::debug!(bytes = wasm.len(), "compiling a WASI program");
        compiler::compile(&self.services, wasm, &draft.path().join(NATIVE)).await?;
        let services = self.services.clone();
        blocking(move || {
            FORMAT.seal(draft.path(), &digest)?;
            let native = open_native(draft.path())?;
            services.publish(&draft, &recipe)?;
            Ok(native)
        })
        .await
    }

    /// Opens a cached program. An entry's name has too little of the hash to rule out a made
    /// collision, so its seal has all of the `digest`.
    async fn find(&self, recipe: &Recipe, digest: &str) -> Result<Option<File>> {
        let store = self.services.store.clone();
        let recipe = recipe.clone();
        let digest = digest.to_owned();
        blocking(move || {
            let Some(folder) = store.find(&recipe)? else { return Ok(None) };
            Store::note_use(&folder);
            let sealed = FORMAT.unseal::<String>(&folder, Check::Quick);
            if !sealed.is_ok_and(|sealed| sealed == digest) {
                tracing::warn!("a cached WASI program is damaged, and will be compiled again");
                return Ok(None);
            }
            Ok(open_native(&folder).ok())
        })
        .await
    }
}

#[async_trait]
impl Tier for WasiTier {
    fn name(&self) -> TierName {
        TierName::Wasm
    }

    fn runs(&self, language: Language) -> bool {
        language == Language::Wasi
    }

    fn supports(&self, _: &Need) -> bool {
        false
    }

    fn check(&self, job: &Job) -> Result<()> {
        job::check(job)
    }

    fn check_saving(&self) -> Result<()> {
        Err(cannot_be_saved())
    }

    async fn open(
        &self,
        settings: &JobSettings,
        work: Option<&Work>,
        _: &mut Streams<'_>,
    ) -> Result<Sandbox> {
        let Some(Work::Wasi(script)) = work else {
            return Err(Error::failed("the job is not a WASI program"));
        };
        let native = self.native_code(&script.source, &settings.tenant).await?;
        // A component's code is copied, and so is its first memory image.
        let code = 2 * native.metadata().map_or(0, |metadata| metadata.len());
        let memory = settings.policy.memory.0.saturating_add(code + OVERHEAD);
        let budget = Budget { memory, threads: 4, cpus: 2 };
        let arguments = [memory.to_string().into()];
        let spawned = self.services.children.spawn(RUNNER, &arguments, vec![native.into()], budget);
        let (child, pipe) = spawned.await?;
        // Streams that the process opens are refused: it has no way out.
        let (channel, _) = Channel::host(pipe, 1);
        let mut sandbox = Sandbox::open(Link::new(child.into(), channel), WasiBackend).await?;
        sandbox.queue(&ToGuest::Open(settings.setup(&Default::default())))?;
        sandbox.await_answer(Some(FromGuest::Ready), LOAD_TIMEOUT).await?;
        Ok(sandbox)
    }

    async fn restore(
        &self,
        _: &SavedSandbox,
        _: &JobSettings,
        _: &JobContext,
        _: RestoreScope,
    ) -> Result<Sandbox> {
        Err(cannot_be_saved())
    }
}

#[async_trait]
impl SandboxBackend for WasiBackend {
    fn kind(&self) -> Backend {
        Backend::Wasmtime
    }

    async fn save(
        self: Box<Self>,
        connection: Connection,
        _: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>) {
        (Err(cannot_be_saved()), Some(Sandbox::from_parts(connection, self)))
    }
}

fn cannot_be_saved() -> Error {
    Error::unsupported("a WASI program cannot be paused or forked")
}

fn open_native(folder: &Path) -> Result<File> {
    let path = folder.join(NATIVE);
    Ok(File::open(&path).at("open", &path)?)
}

/// The program's process. Its argument is the memory that it may use.
fn serve(arguments: Vec<OsString>) -> Result<()> {
    let [parent, native] = rung_jail::inherit()?;
    let parent = UnixStream::from(parent);
    let memory = arguments.first().and_then(|argument| argument.to_str()?.parse().ok());
    limit_memory(memory.ok_or(rung_jail::Error::NotAChild)?);
    // Unlike a worker, it is jailed before it looks at its code.
    enter_jail(&parent, &Profile::worker())?;
    wasi::serve(native.into(), parent).map_err(Error::failed)
}
