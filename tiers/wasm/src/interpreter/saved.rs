//! How an interpreter is saved: its state, which comes out of a worker, and the runtime that it needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rung_store::{Part, PathContext};
use rung_tiers::{
    Bundle, Ending, Error, Grants, Installed, Limits, NamedParts, Packages, Policy, Program,
    Purity, Report, Result, Sandbox, SavedSandbox, Stdin, Template, TemplateInfo, TierName,
    Workspace, blocking,
};
use rung_wasm_runtimes::MAX_MEMORY;
use serde::{Deserialize, Serialize};

use super::Runtime;

/// The file that holds an interpreter's state.
const STATE: &str = "interpreter";
/// The bytes of a state that go to a worker in one message.
const PIECE: usize = 4 << 20;
/// The limits on the programs that move a state.
pub const TRANSFER_LIMITS: Limits =
    Limits { time: Duration::from_secs(120), cpu: Duration::MAX, report: 2 * MAX_MEMORY };

// The names of a saved sandbox's parts.
const CODE: &str = "code";
const MEMORY: &str = "memory";
const STDLIB: &str = "stdlib";
const ENVIRONMENT: &str = "environment";
const BUNDLE: &str = "bundle";
/// Each disk of the template, for when the session climbs.
const DISK: &str = "disk";
/// The order of the parts in a record that does not name them.
const UNNAMED: [&str; 5] = [CODE, MEMORY, STDLIB, BUNDLE, DISK];

/// What a paused session stores about its packages, for when it climbs.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Description {
    template: Option<TemplateInfo>,
    packages: Packages,
}

/// The portable files of the runtime that a sandbox was saved with.
pub struct SavedRuntime {
    pub code: Part,
    pub memory: Part,
    pub stdlib: Part,
    pub environment: Option<Part>,
    pub installed: Option<Installed>,
}

impl SavedRuntime {
    pub fn read(saved: &SavedSandbox) -> Result<Self> {
        let parts = saved.named_parts(&UNNAMED);
        let Description { template, packages } = saved.description.read()?;
        let installed = parts.get(BUNDLE).map(|pack| {
            let bundle = Bundle { purity: Purity::Pure(Vec::new()), pack: Some(pack.clone()) };
            let template = template.map(|info| Template {
                disks: parts.all(DISK),
                info,
                bundle: bundle.clone(),
            });
            Installed { bundle, template, packages }
        });
        Ok(Self {
            code: parts.require(CODE)?,
            memory: parts.require(MEMORY)?,
            stdlib: parts.require(STDLIB)?,
            environment: parts.get(ENVIRONMENT).cloned(),
            installed,
        })
    }
}

/// Describes a sandbox of `runtime` whose state is in `folder`.
pub fn describe(runtime: &Runtime, folder: &Path) -> Result<SavedSandbox> {
    let mut parts = NamedParts::default();
    parts.push(CODE, runtime.code.portable.clone());
    parts.push(MEMORY, runtime.memory.portable.clone());
    parts.push(STDLIB, runtime.stdlib.clone());
    if let Some(environment) = &runtime.environment {
        parts.push(ENVIRONMENT, environment.clone());
    }
    if let Some(bundle) = runtime.bundle() {
        parts.push(BUNDLE, bundle.clone());
    }
    let mut description = Description::default();
    if let Some(installed) = &runtime.installed {
        description.packages = installed.packages.clone();
        if let Some(template) = &installed.template {
            description.template = Some(template.info.clone());
            for disk in &template.disks {
                parts.push(DISK, disk.clone());
            }
        }
    }
    SavedSandbox::new(folder, TierName::Wasm, &description, parts)
}

/// Returns the state of a sandbox's interpreter.
pub async fn read_state(sandbox: &mut Sandbox) -> Result<Vec<u8>> {
    let report = transfer(sandbox, Program::Save, "save").await?;
    report.state.ok_or_else(|| Error::failed("cannot save the interpreter: it reported no state"))
}

/// Writes the state of a sandbox's interpreter into `folder`.
pub async fn save_state(sandbox: &mut Sandbox, folder: &Path) -> Result<()> {
    let state = read_state(sandbox).await?;
    let path = folder.join(STATE);
    blocking(move || Ok(fs::write(&path, state).at("write", &path)?)).await
}

/// Puts the state that is in `folder` into a new sandbox's interpreter.
pub async fn load_state(sandbox: &mut Sandbox, folder: &Path) -> Result<()> {
    let path = folder.join(STATE);
    let state = blocking(move || Ok(fs::read(&path).at("read", &path)?)).await?;
    // The empty piece ends the state.
    for piece in state.chunks(PIECE).chain([&[][..]]) {
        transfer(sandbox, Program::Load(piece.into()), "load").await?;
    }
    Ok(())
}

/// Runs a program of the worker's own, which touches no file.
async fn transfer(sandbox: &mut Sandbox, program: Program, verb: &str) -> Result<Report> {
    let mut no_files =
        Workspace::new(&Grants::default(), Policy::default().quota(), PathBuf::new());
    let (ran, _) =
        sandbox.run_unseen(program, TRANSFER_LIMITS, &mut no_files, &mut Stdin::empty()).await?;
    match ran.ending {
        Ending::Returned(0) => Ok(ran.report),
        Ending::Failed(why) => Err(Error::failed(format!("cannot {verb} the interpreter: {why}"))),
        other => Err(Error::failed(format!("cannot {verb} the interpreter: {other:?}"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::interpreter::Module;

    fn name(part: &Part) -> &str {
        part.path().file_name().unwrap().to_str().unwrap()
    }

    #[test]
    fn parts_that_were_stored_by_position_keep_their_roles_when_saved_again() {
        let folder = tempfile::tempdir().unwrap();
        let parts = ["a", "b", "c", "d"].map(|name| {
            fs::write(folder.path().join(name), name).unwrap();
            Part::open(folder.path().join(name)).unwrap()
        });
        let packages = json!({"apt": [], "pip": ["six"], "constraints": [], "npm": []});
        let stored = json!({"tier": "wasm", "template": null, "packages": packages});
        let description = serde_json::from_value(stored).unwrap();
        let saved = SavedSandbox { folder: PathBuf::new(), description, parts: parts.into() };

        let old = SavedRuntime::read(&saved).unwrap();
        let module = |part: Part| Module { portable: part.clone(), native: part };
        let runtime = Runtime {
            code: module(old.code),
            memory: module(old.memory),
            stdlib: old.stdlib,
            environment: old.environment,
            installed: old.installed,
            is_default: false,
        };
        let new = SavedRuntime::read(&describe(&runtime, folder.path()).unwrap()).unwrap();
        assert!(new.environment.is_none());
        let installed = new.installed.unwrap();
        let bundle = installed.bundle.pack.unwrap();
        assert_eq!([&new.code, &new.memory, &new.stdlib, &bundle].map(name), ["a", "b", "c", "d"]);
        assert_eq!(installed.packages.pip, ["six"]);
    }
}
