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
use rung_wasm_runtimes::wasi;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::child::{Child, Pipe, Role, enter_jail, limit_memory};
use crate::error::Doing;
use crate::sandbox::printable;
use crate::{ByteSize, Context, Error, Result, parse_duration};

pub(crate) const COMPILER: Role =
    Role { name: c"rung-compiler", title: "the wasm compiler", main: serve };
pub const TITLE: &str = "the WASI program";

const DEADLINE: Duration = Duration::from_secs(300);
const DEADLINE_VARIABLE: &str = "RUNG_COMPILE_TIMEOUT";
/// A shorter wait goes unmentioned.
const QUIET: Duration = Duration::from_secs(3);
const BUDGET: Budget = Budget { memory: 4 << 30, threads: 8, cpus: 4 };
const MAX_NATIVE: ByteSize = ByteSize::mib(1024);
const MAX_REFUSAL: u64 = 1200;
/// An answer's first byte. Then comes a length, and the code or else what is wrong.
const DONE: u8 = b'+';
const REFUSED: u8 = b'-';

/// Writes the native code of `wasm` to `path`.
pub async fn compile(context: &Context, wasm: &[u8], path: &Path) -> Result<()> {
    let deadline = deadline()?;
    let (child, mut pipe) = context.children.spawn(COMPILER, &[], Vec::new(), BUDGET).await?;
    let mut compiling = pin!(timeout(deadline, exchange(&child, &mut pipe, wasm, path)));
    let compiled = match timeout(QUIET, &mut compiling).await {
        Ok(compiled) => compiled,
        Err(_) => {
            context.progress.step(TITLE, "compiling to native code");
            let compiled = compiling.await;
            if let Ok(Ok(())) = compiled {
                context.progress.done(TITLE);
            }
            compiled
        }
    };
    compiled.unwrap_or_else(|_| {
        Err(Error::denied(format!("the program did not compile in {deadline:?}"))
            .hint(format!("{DEADLINE_VARIABLE} sets that limit")))
    })
}

fn deadline() -> Result<Duration> {
    let Some(text) = std::env::var_os(DEADLINE_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(DEADLINE);
    };
    let time = parse_duration(&text.to_string_lossy());
    time.map_err(|why| Error::denied(format!("{DEADLINE_VARIABLE} is {text:?}: {why}")))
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
                return Err(gave_up(child).await);
            }
            Ok(file.flush().await.at("write", path)?)
        }
        Ok((REFUSED, size)) => {
            let mut why = Vec::new();
            let _ = pipe.take(size.min(MAX_REFUSAL)).read_to_end(&mut why).await;
            Err(Error::denied(printable(&String::from_utf8_lossy(&why), why.len()))
                .hint("rung runs commands that are built for wasm32-wasip1 or wasm32-wasip2, without threads, exceptions, GC or 64-bit memory"))
        }
        _ => Err(gave_up(child).await),
    }
}

async fn gave_up(child: &Child) -> Error {
    let (memory, cause) = (ByteSize(BUDGET.memory), child.lost().await);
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
