//! The wasm tier for anyone's WASI program. Each job has a process of its own.

mod compiler;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rung_jail::{Budget, Profile};
use rung_store::{Check, Format, PathContext, Recipe, Store};
use rung_wasm_runtimes::wasi;
use rung_wire::{Channel, FromGuest, ToGuest};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

pub(crate) use self::compiler::COMPILER;
use crate::child::{Link, Role, enter_jail, limit_memory};
use crate::job::command_line;
use crate::sandbox::Home;
use crate::tier::Pending;
use crate::{
    ByteSize, Context, Error, Job, JobContext, Origin, Policy, Program, RestoreScope, Result,
    Sandbox, SavedSandbox, Script, Streams, Tier, TierName, Work, blocking,
};

pub(crate) const RUNNER: Role =
    Role { name: c"rung-wasi", title: "the WASI program's process", main: serve };

/// The kind of its cache entries, and the one file in each.
pub(crate) const ENTRY: &str = "program";
const NATIVE: &str = "native";
const FORMAT: Format = Format { kind: ENTRY, version: 1 };
/// The first argument of a program that came from no file.
const NAME: &[u8] = b"main.wasm";
/// What the process may use beside the job's memory and its code: stacks, handles and copies.
const OVERHEAD: u64 = 512 << 20;
const LOADING: Duration = Duration::from_secs(60);

/// Runs WASI commands on wasmtime.
pub struct WasiTier {
    context: Context,
    /// Each tenant compiles one program at a time.
    turns: Mutex<HashMap<Arc<str>, Arc<Mutex<()>>>>,
}

impl WasiTier {
    /// How every module and component starts.
    pub const MAGIC: &[u8] = b"\0asm";
    /// The largest program.
    pub const MAX_PROGRAM: ByteSize = ByteSize::mib(128);

    /// Starts nothing until the first job.
    pub fn new(context: Context) -> Self {
        Self { context, turns: Mutex::default() }
    }

    /// Refuses a WASI job that is plainly unfit, or that asks for what only another tier has.
    pub fn check(job: &Job) -> Result<()> {
        let Work::Wasi(script) = &job.work else { return Ok(()) };
        let (what, option) = match job.tier {
            _ if script.source.len() as u64 > Self::MAX_PROGRAM.0 => {
                return Err(Error::denied(format!("the program is over {}", Self::MAX_PROGRAM))
                    .hint("strip its debug information, and grant its data with --file"));
            }
            _ if !script.source.starts_with(Self::MAGIC) => {
                return Err(Error::denied("the program is not a WebAssembly binary")
                    .hint("assemble the text format first, with wasm-tools or wat2wasm"));
            }
            Some(tier) if tier != TierName::Wasm => {
                (format!("run in the {} tier", tier.as_str()), "--tier")
            }
            _ if !job.packages.is_empty() => ("have packages".into(), "them"),
            _ if job.template.is_some() => ("have a template".into(), "--template"),
            _ if job.tools.as_ref().is_some_and(|it| !it.names.is_empty()) => {
                ("call tools".into(), "them")
            }
            _ if job.terminal.is_some() => ("have a terminal".into(), "it"),
            _ => return Ok(()),
        };
        Err(Error::unsupported(format!("a WASI program runs only in wasm, and cannot {what}"))
            .hint(format!("leave {option} out")))
    }

    /// What its sandbox is told to run.
    pub fn program(script: &Script) -> Result<Program> {
        let name = match &script.origin {
            Origin::File(path) => path.as_os_str().as_bytes(),
            Origin::Inline | Origin::Stdin => NAME,
        };
        let words =
            command_line([name].into_iter().chain(script.args.iter().map(|it| it.as_bytes())))?;
        match words.iter().all(|word| str::from_utf8(word).is_ok()) {
            true => Ok(Program::Command(words)),
            false => Err(Error::denied("a WASI program's name and arguments must be UTF-8")),
        }
    }

    /// The program's native code, compiled first if need be. This process never reads it as code.
    async fn native(&self, wasm: &[u8], tenant: &Arc<str>) -> Result<File> {
        let digest = format!("{:x}", Sha256::digest(wasm));
        // A tenant could else tell from the wait what another has run.
        let recipe = Recipe::new(ENTRY, compiler::TITLE, wasm.len() as u64 >> 18)
            .input(&digest)
            .input(tenant.as_bytes())
            .input(wasi::compiler().map_err(Error::failed)?);
        if let Some(native) = self.find(&recipe, &digest).await? {
            return Ok(native);
        }
        let turn = self.turns.lock().await.entry(tenant.clone()).or_default().clone();
        let _turn = turn.lock().await;
        let draft = loop {
            if let Some(native) = self.find(&recipe, &digest).await? {
                return Ok(native);
            } else if let Some(draft) = self.context.draft(&recipe).await? {
                break draft;
            }
        };
        compiler::compile(&self.context, wasm, &draft.path().join(NATIVE)).await?;
        let context = self.context.clone();
        blocking(move || {
            FORMAT.seal(draft.path(), &digest)?;
            let native = open(draft.path())?;
            context.publish(&draft, &recipe).map(|_| native)
        })
        .await
    }

    /// An entry's name has too little of the hash to rule out a made collision, so its seal has all.
    async fn find(&self, recipe: &Recipe, digest: &str) -> Result<Option<File>> {
        let Some(folder) = self.context.store.find(recipe)? else { return Ok(None) };
        let digest = digest.to_owned();
        blocking(move || {
            Store::note_use(&folder);
            let sealed = FORMAT.unseal::<String>(&folder, Check::Quick);
            Ok(sealed.is_ok_and(|it| it == digest).then(|| open(&folder).ok()).flatten())
        })
        .await
    }

    async fn start(&self, job: &Job) -> Result<Sandbox> {
        let Work::Wasi(script) = &job.work else {
            return Err(Error::failed("the job is not a WASI program"));
        };
        let native = self.native(&script.source, &job.tenant).await?;
        // A component's code is copied, and so is its first memory image.
        let code = 2 * native.metadata().map_or(0, |it| it.len());
        let memory = job.policy.memory.0.saturating_add(code + OVERHEAD);
        let (budget, arguments) =
            (Budget { memory, threads: 4, cpus: 2 }, [memory.to_string().into()]);
        let spawned = self.context.children.spawn(RUNNER, &arguments, vec![native.into()], budget);
        let (child, pipe) = spawned.await?;
        // Its own streams are refused: it has no way out.
        let link = Link { child: child.into(), channel: Channel::host(pipe, 1).0 };
        let mut sandbox = Sandbox::new(link.into(), Home::Wasi).await?;
        sandbox.queue(&ToGuest::Open(job.setup(&Default::default())))?;
        sandbox.await_answer(Some(FromGuest::Ready), LOADING).await.map(|()| sandbox)
    }
}

impl Tier for WasiTier {
    fn is_prepared(&self) -> Result<bool> {
        Ok(true)
    }

    fn prepare<'a>(&'a self, _: &'a Policy) -> Pending<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    fn open<'a>(&'a self, job: &'a Job, _: &'a mut Streams<'_>) -> Pending<'a, Sandbox> {
        Box::pin(self.start(job))
    }

    fn thaw<'a>(
        &'a self,
        _: &'a SavedSandbox,
        _: &'a Job,
        _: &'a JobContext,
        _: RestoreScope,
    ) -> Pending<'a, Sandbox> {
        Box::pin(async { Err(cannot_be_saved()) })
    }
}

pub(crate) fn cannot_be_saved() -> Error {
    Error::unsupported("a WASI program cannot be paused or forked")
}

fn open(folder: &Path) -> Result<File> {
    let path = folder.join(NATIVE);
    Ok(File::open(&path).at("open", &path)?)
}

/// The program's process. Its argument is the memory that it may use.
fn serve(arguments: Vec<OsString>) -> Result<()> {
    let [parent, native] = rung_jail::inherit()?;
    let parent = UnixStream::from(parent);
    let memory = arguments.first().and_then(|it| it.to_str()?.parse().ok());
    limit_memory(memory.ok_or(rung_jail::Error::NotAChild)?);
    // Unlike a worker, it is jailed before it looks at its code.
    enter_jail(&parent, &Profile::worker())?;
    wasi::serve(native.into(), parent).map_err(Error::failed)
}
