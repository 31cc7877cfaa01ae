//! The numpy pack: a Python with numpy built in, which takes the plain one's place once it is added.

use std::fs;
use std::path::PathBuf;

use rung_store::{PathContext, Progress, Store};
use rung_wasm_runtimes::Language;

use crate::Result;

/// The pack of one cache.
pub struct NumpyPack<'a>(pub &'a Store);

impl NumpyPack<'_> {
    /// The native packages that it has.
    pub(crate) const PROVIDES: &'static [&'static str] = &["numpy"];

    /// It outlives the entries, so that the set-up of a later rung builds the pack again.
    fn wish(&self) -> PathBuf {
        self.0.root().join("wants-numpy")
    }

    /// Whether it has been added, by this rung or by another.
    pub fn is_wanted(&self) -> bool {
        self.wish().exists()
    }

    /// Whether jobs get it. None waits for it to be built.
    pub fn is_ready(&self) -> bool {
        self.is_wanted() && matches!(Language::NUMPY.find(self.0), Ok(Some(_)))
    }

    /// Builds it, which blocks for minutes.
    pub(crate) fn add(&self, progress: &dyn Progress) -> rung_store::Result<()> {
        Language::NUMPY.ensure(self.0, progress)?;
        fs::write(self.wish(), "").at("write", self.wish())
    }

    /// Goes back to the plain Python, and leaves the entries to be pruned.
    pub fn remove(&self) -> Result<()> {
        if self.is_wanted() {
            fs::remove_file(self.wish()).at("remove", self.wish())?;
        }
        Ok(())
    }
}
