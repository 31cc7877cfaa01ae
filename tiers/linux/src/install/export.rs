//! The last step of an install: copying out what is pure Python.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rung_store::{Part, PathContext};
use rung_tiers::{
    Blueprint, Bundle, ByteSize, Ending, Packages, Program, Purity, Result, blocking, printable,
};
use rung_wasm_recipes::{NativePackage, native_needs};
use rung_wasm_runtimes::{MAX_BUNDLE, pack_bundle};

use crate::step_runner::StepRunner;

pub const SCRIPT: &str = include_str!("export.py");
const EXPORT_TIMEOUT: Duration = Duration::from_secs(120);
/// The script's status when it has said why it lists nothing.
const REFUSED: u8 = 3;

/// The script's arguments: what was asked for, and what wasm has of the default environment.
pub struct Export {
    words: Vec<String>,
}

impl Export {
    /// Returns the export for `packages` on top of a template, or why there can be no bundle.
    pub fn of(below: &Blueprint, packages: &Packages) -> std::result::Result<Self, String> {
        if below.base.is_some() {
            return Err("a template's base image needs a VM".into());
        } else if !below.setup.is_empty() {
            return Err("a template's commands need a VM".into());
        }
        let mut words = Vec::new();
        for packages in [&below.packages, packages] {
            if !packages.are_pips() {
                return Err(format!("{packages} came from npm or apt, and needs Linux"));
            }
            words.extend(packages.names().map(|(_, name)| format!("project:{name}")));
        }
        let tops = below.preload.iter().filter_map(|module| module.split('.').next());
        let preloaded = tops.filter_map(rung_environment::provider);
        words.extend(preloaded.map(|package| format!("project:{}", package.name)));
        for package in rung_environment::packages() {
            let needs = native_needs(package).join(" ");
            words.push(format!("locked:{}:{needs}:{}", package.name, package.entries.join(" ")));
        }
        words.extend(buildable_packages().map(|name| format!("native:{name}")));
        Ok(Self { words })
    }

    /// Runs the export, and leaves any bundle at `path`.
    pub async fn run(self, runner: &mut StepRunner, path: &Path) -> Result<Bundle> {
        let start = ["python3", "-I", "-c", SCRIPT].map(Vec::from);
        let words = start.into_iter().chain(self.words.into_iter().map(Vec::from)).collect();
        let (ending, log) =
            runner.capture(Program::Command(words), EXPORT_TIMEOUT, ByteSize(MAX_BUNDLE)).await?;
        let said = String::from_utf8_lossy(&log.stderr);
        let last = printable(said.lines().last().unwrap_or_default(), 200);
        let cannot = |why| Bundle::none(format!("the packages cannot be copied to wasm: {why}"));
        match ending {
            Ending::Code(REFUSED) => return Ok(Bundle::none(last)),
            _ if log.truncated => return Ok(cannot(format!("over {}", ByteSize(MAX_BUNDLE)))),
            Ending::Code(0) => {}
            Ending::Stopped => return Ok(cannot("listing them ran out of time".into())),
            _ => return Ok(cannot(last)),
        }
        let is_needed = |name: &&str| last.split(' ').any(|word| word == *name);
        let needs = buildable_packages().filter(is_needed).map(String::from).collect();
        let path = path.to_owned();
        blocking(move || match pack_bundle(&log.stdout) {
            Ok(pack) => {
                fs::write(&path, pack).at("write", &path)?;
                Ok(Bundle { purity: Purity::Pure(needs), pack: Some(Part::open(path)?) })
            }
            Err(why) => Ok(cannot(why)),
        })
        .await
    }
}

/// Returns the names of the image's native packages that wasm may have too.
pub fn buildable_packages() -> impl Iterator<Item = &'static str> {
    NativePackage::buildable().map(|package| package.name)
}
