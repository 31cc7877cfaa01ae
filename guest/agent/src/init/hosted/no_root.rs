//! Makes `sudo` say why it cannot work here. The real one would blame its own installation.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::mount::mount_bind;

use crate::error::{Doing, Result};

const SUDO: &str = "/usr/bin/sudo";
const FOLDER: &str = "/run/rung";
const REFUSAL: &str = "/run/rung/no-root";

pub fn cover_sudo() -> Result<()> {
    if !Path::new(SUDO).exists() {
        return Ok(());
    }
    fs::create_dir_all(FOLDER)
        .and_then(|()| fs::write(REFUSAL, include_str!("no_root.sh")))
        .and_then(|()| fs::set_permissions(REFUSAL, PermissionsExt::from_mode(0o755)))
        .doing(format_args!("write {REFUSAL}"))?;
    mount_bind(REFUSAL, SUDO).doing(format_args!("cover {SUDO}"))
}
