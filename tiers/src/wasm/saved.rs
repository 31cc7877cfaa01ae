//! Getting an interpreter's state out of a worker, and into one.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rung_store::PathContext;
use rung_wasm_runtimes::MAX_MEMORY;

use crate::{
    Ending, Error, Grants, Limits, Policy, Program, Report, Result, Sandbox, Stdin, Workspace,
    blocking,
};

/// The file of a saved interpreter, and how it travels.
const STATE: &str = "interpreter";
const PIECE: usize = 4 << 20;
pub const TRANSFER: Limits =
    Limits { time: Duration::from_secs(120), cpu: Duration::MAX, report: 2 * MAX_MEMORY };

/// Writes a sandbox's interpreter into `folder`.
pub async fn save(sandbox: &mut Sandbox, folder: &Path) -> Result<()> {
    let (report, path) = (transfer(sandbox, Program::Save, "save").await?, folder.join(STATE));
    blocking(move || {
        Ok(fs::write(&path, report.get("state").unwrap_or_default()).at("write", &path)?)
    })
    .await
}

/// Gives a new sandbox the interpreter that is in `folder`.
pub async fn load(sandbox: &mut Sandbox, folder: &Path) -> Result<()> {
    let path = folder.join(STATE);
    let state = blocking(move || Ok(fs::read(&path).at("read", &path)?)).await?;
    for piece in state.chunks(PIECE).chain([&[][..]]) {
        transfer(sandbox, Program::Load(piece.into()), "load").await?;
    }
    Ok(())
}

/// Runs a program of the worker's own, which touches no file.
pub async fn transfer(sandbox: &mut Sandbox, program: Program, verb: &str) -> Result<Report> {
    let mut nothing = Workspace::new(&Grants::default(), Policy::default().quota(), PathBuf::new());
    let (ran, _) = sandbox.run_unseen(program, TRANSFER, &mut nothing, &mut Stdin::empty()).await?;
    match ran.ending {
        Ending::Returned(0) => Ok(ran.report),
        Ending::Failed(why) => Err(Error::failed(format!("cannot {verb} the interpreter: {why}"))),
        other => Err(Error::failed(format!("cannot {verb} the interpreter: {other:?}"))),
    }
}
