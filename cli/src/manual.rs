//! `rung completions` and `rung man`.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use rung_api::{Error, Result};

use crate::args::Cli;
use crate::console::print;

pub fn completions(shell: Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rung", &mut script);
    print(String::from_utf8_lossy(&script).trim_end());
    Ok(0)
}

pub fn pages(folder: &Path) -> Result<u8> {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    let failed = |why| Error::denied(format!("cannot write to {}: {why}", folder.display()));
    written.map(|()| 0).map_err(failed)
}
