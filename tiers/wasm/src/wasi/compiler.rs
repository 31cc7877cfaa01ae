//! Compiling a program in a jailed process, since a hostile one can take any time and memory, or
//! find a bug. The process is given no file: the program comes in on a socket, and the code goes out.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use rung_jail::{Budget, Profile};
use rung_store::PathContext;
use rung_tiers::{
    ByteSize, Child, Doing, Error, Hint, Pipe, Result, Role, TierServices, enter_jail,
    limit_memory, printable,
};
use rung_wasm_runtimes::wasi;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

pub const COMPILER: Role = Role::new(c"rung-compiler", "the wasm compiler", serve);
pub const TITLE: &str = "the WASI program";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a compilation takes before the user is told of it.
const NOTICE_DELAY: Duration = Duration::from_secs(3);
const BUDGET: Budget = Budget { memory: 4 << 30, threads: 8, cpus: 4 };
const MAX_NATIVE: ByteSize = ByteSize::mib(1024);
const MAX_REFUSAL: u64 = 1200;
/// An answer's first byte. Then comes a length, and the code or else what is wrong.
const DONE: u8 = b'+';
const REFUSED: u8 = b'-';

/// Writes the native code of `wasm` to `path`.
pub async fn compile(services: &TierServices, wasm: &[u8], path: &Path) -> Result<()> {
    let deadline = services.config.compile_timeout.unwrap_or(DEFAULT_TIMEOUT);
    let (child, mut pipe) = services.children.spawn(COMPILER, &[], Vec::new(), BUDGET).await?;
    let mut compiling = pin!(timeout(deadline, exchange(&child, &mut pipe, wasm, path)));
    let compiled = match timeout(NOTICE_DELAY, &mut compiling).await {
        Ok(compiled) => compiled,
        Err(_) => {
            services.progress.step(TITLE, "compiling to native code");
            let compiled = compiling.await;
            if let Ok(Ok(())) = compiled {
                services.progress.done(TITLE);
            }
            compiled
        }
    };
    compiled.unwrap_or_else(|_| {
        Err(Error::denied(format!("the program did not compile in {deadline:?}"))
            .hint(Hint::operator("RUNG_COMPILE_TIMEOUT sets that limit")))
    })
}

async fn exchange(child: &Child, pipe: &mut Pipe, wasm: &[u8], path: &Path) -> Result<()> {
    let head = async {
        pipe.write_all(wasm).await?;
        pipe.shutdown().await?;
        std::io::Result::Ok((pipe.read_u8().await?, pipe.read_u64().await?))
    };
    match head.await {
        Ok((DONE, size)) if size > MAX_NATIVE.0 => {
            Err(Error::denied(format!("the program's native code is over {MAX_NATIVE}")))
        }
        Ok((DONE, size)) => {
            let mut file = File::create(path).await.at("create", path)?;
            let copied = tokio::io::copy_buf(&mut pipe.take(size), &mut file).await;
            if copied.at("write", path)? < size {
                return Err(compiler_died(child).await);
            }
            Ok(file.flush().await.at("write", path)?)
        }
        Ok((REFUSED, size)) => {
            let mut why = Vec::new();
            let _ = pipe.take(size.min(MAX_REFUSAL)).read_to_end(&mut why).await;
            Err(Error::denied(printable(&String::from_utf8_lossy(&why), why.len()))
                .hint("rung runs commands that are built for wasm32-wasip1 or wasm32-wasip2, without threads, exceptions, GC or 64-bit memory"))
        }
        _ => Err(compiler_died(child).await),
    }
}

async fn compiler_died(child: &Child) -> Error {
    let memory = ByteSize(BUDGET.memory);
    let cause = child.lost().await;
    Error::denied(format!("the program did not compile within {memory} of memory: {cause}"))
}

/// The compiler's process.
fn serve(_: Vec<OsString>) -> Result<()> {
    let [parent] = rung_jail::inherit()?;
    let mut parent = UnixStream::from(parent);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    limit_memory(BUDGET.memory);
    enter_jail(&parent, &Profile::worker())?;
    let mut wasm = Vec::new();
    parent.read_to_end(&mut wasm).doing("read the program")?;
    let (kind, answer) = match wasi::compile(&wasm, threads.min(BUDGET.cpus.into())) {
        Ok(native) => (DONE, native),
        Err(refusal) => (REFUSED, refusal.to_string().replace('\n', " ").into_bytes()),
    };
    let parts = [&[kind][..], &(answer.len() as u64).to_be_bytes(), &answer];
    parts.iter().try_for_each(|part| parent.write_all(part)).doing("send the answer")
}
