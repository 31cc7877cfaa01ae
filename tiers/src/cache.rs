//! What each entry of the cache is for, and which may go.

use std::time::Duration;

use rung_image::{Image, Tree};
use rung_store::{Entry, Store};
use rung_wasm_runtimes::Language;

use crate::{ByteSize, Error, NumpyPack, Result, vm, wasi};

const DEFAULT_CAP: ByteSize = ByteSize::mib(10 << 10);
/// What rung makes again in seconds, or with one install.
const DISPOSABLE: [&str; 5] = ["layer", "older", "preloaded", wasi::ENTRY, "snapshot"];
/// What each host makes from the rest with no network, and for its own processor or user.
const LOCAL: [&str; 3] = ["agent", "code", "tree"];
/// A rung that has just found an entry may not have opened it yet.
const JUST_USED: Duration = Duration::from_secs(60);

/// The cache, as `rung cache` shows it.
pub struct Cache<'a>(pub &'a Store);

/// One entry.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Cached {
    /// Its name, size and last use.
    pub entry: Entry,
    /// What it holds, for people.
    pub about: String,
}

impl Cache<'_> {
    /// The size that rung keeps the cache under: `RUNG_CACHE_MAX`, else 10G.
    pub fn cap() -> Result<ByteSize> {
        let Some(text) = std::env::var_os("RUNG_CACHE_MAX").filter(|text| !text.is_empty()) else {
            return Ok(DEFAULT_CAP);
        };
        let size = text.to_string_lossy().parse();
        size.map_err(|why| Error::denied(format!("RUNG_CACHE_MAX is {text:?}: {why}")))
    }

    /// Every entry, the longest unused first.
    pub fn list(&self) -> Result<Vec<Cached>> {
        let current = self.current()?;
        let describe = |entry: Entry| {
            let about = match entry.kind() {
                "layer" => {
                    let packages = vm::packages_of(&self.0.entry_path(&entry.name));
                    packages.map_or("damaged".into(), |packages| packages.to_string())
                }
                wasi::ENTRY => "a compiled WASI program".into(),
                "snapshot" => "a started VM".into(),
                "preloaded" => "a template's Python, for wasm".into(),
                "older" => "a paused session's interpreter".into(),
                _ if current.contains(&entry.name) => "part of a tier".into(),
                _ => "not used by this rung".into(),
            };
            Cached { entry, about }
        };
        Ok(self.0.entries()?.into_iter().map(describe).collect())
    }

    /// Removes what this rung has no use for, and then what it can make again until the cache is
    /// within `cap`. The tiers themselves stay.
    pub fn prune(&self, cap: ByteSize) -> Result<Vec<Entry>> {
        let current = self.current()?;
        let is_disposable = |entry: &Entry| DISPOSABLE.contains(&entry.kind());
        let mut removed =
            self.0.prune(0, |it| !is_disposable(it) && !current.contains(&it.name))?;
        removed.extend(self.0.prune(cap.0, is_disposable)?);
        Ok(removed)
    }

    /// What another host needs to run jobs with no network: this rung's tiers, and the layers.
    pub fn portable(&self) -> Result<Vec<String>> {
        let (current, mut entries) = (self.current()?, self.0.entries()?);
        entries.retain(|it| it.kind() == "layer" || current.contains(&it.name));
        entries.retain(|it| !LOCAL.contains(&it.kind()));
        Ok(entries.into_iter().map(|it| it.name).collect())
    }

    /// What rung does by itself, after adding an entry. Another rung's tiers are left alone.
    pub(crate) fn trim(&self) -> Result<()> {
        let is_idle = |entry: &Entry| entry.used.elapsed().is_ok_and(|time| time > JUST_USED);
        self.0
            .prune(Self::cap()?.0, |entry| DISPOSABLE.contains(&entry.kind()) && is_idle(entry))?;
        Ok(())
    }

    fn current(&self) -> Result<Vec<String>> {
        let mut names = [Image::entries(self.0)?, Tree::entries(self.0)?].concat();
        let pack = NumpyPack(self.0).is_wanted().then_some(Language::NUMPY);
        for language in Language::ALL.into_iter().chain(pack) {
            names.extend(language.entries()?);
        }
        Ok(names)
    }
}
