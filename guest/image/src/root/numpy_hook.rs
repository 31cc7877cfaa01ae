//! Gives the image's numpy `numpy_hook.py`, under the name that numpy keeps for a distributor's code.

use std::fs;
use std::path::Path;

use rung_store::{Build, PathContext, Result};

use super::{overwrite, set_mode, site_packages};

pub(super) const HOOK: &str = include_str!("numpy_hook.py");
const FILE: &str = "numpy/_distributor_init_local.py";

/// Writes the hook below `root`. Installing the wheels there then byte-compiles it with the rest.
pub(super) fn write(build: &Build<'_>, root: &Path) -> Result<()> {
    let path = site_packages(root).join(FILE);
    build.write(&path, HOOK)?;
    for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(root)) {
        set_mode(folder, 0o755)?;
    }
    set_mode(&path, 0o644)
}

/// Lists the hook among the installed numpy's files, so that pip removes it with that release.
pub(super) fn record(root: &Path) -> Result<()> {
    let Some(numpy) = rung_environment::package("numpy") else { return Ok(()) };
    let path = site_packages(root).join(numpy.dist_info()).join("RECORD");
    let files = fs::read_to_string(&path).at("read", &path)?;
    overwrite(&path, format!("{files}{FILE},,\r\n").as_bytes()).at("write", &path)
}
