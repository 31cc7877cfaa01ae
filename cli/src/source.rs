//! Reading the script or notebook that the command line names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rung_api::{ByteSize, Error, Language, Result};
use rung_scheduler::{Cell, Script, WasiTier};

use crate::notebook::Notebook;

/// Saved outputs make a notebook far larger than its code.
const MAX_NOTEBOOK: ByteSize = ByteSize::mib(256);

pub fn is_notebook(path: &Path) -> bool {
    extension(path) == "ipynb"
}

/// Reads the script at `path`, or standard input if that is `-`.
pub fn read_script(path: &Path) -> Result<Vec<u8>> {
    if path == Path::new("-") {
        read_source(Path::new("stdin"), Ok(io::stdin()))
    } else {
        read_source(path, File::open(path))
    }
}

pub fn read_notebook(path: &Path) -> Result<(Vec<Cell>, Notebook)> {
    let json = read(path, File::open(path), MAX_NOTEBOOK)?;
    let parsed = if json.len() as u64 > MAX_NOTEBOOK.0 {
        Err(Error::denied(format!("it is over {MAX_NOTEBOOK}")).hint("clear its outputs"))
    } else if str::from_utf8(&json).is_err() {
        Err(Error::denied("it is not UTF-8, as a notebook must be").hint("save it as UTF-8"))
    } else {
        Cell::of_notebook(&json).and_then(|cells| Ok((cells, Notebook::new(path, &json)?)))
    };
    parsed.map_err(|error| error.about(path.display()))
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn detect_language(path: Option<&Path>, source: &[u8]) -> Language {
    match &*path.map(extension).unwrap_or_default() {
        _ if source.starts_with(WasiTier::MAGIC) => Language::Wasi,
        "sh" | "bash" => Language::Bash,
        "js" | "mjs" | "cjs" => Language::JavaScript,
        "ts" | "mts" | "cts" => Language::TypeScript,
        "wasm" | "wat" => Language::Wasi,
        _ => Language::Python,
    }
}

/// Reads a script or a WASI program, which may be larger. The first bytes tell which it is.
fn read_source(name: &Path, opened: io::Result<impl Read>) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    let rest = opened.and_then(|mut file| {
        file.by_ref().take(WasiTier::MAGIC.len() as u64).read_to_end(&mut head).map(|_| file)
    });
    let limit = if head == WasiTier::MAGIC { WasiTier::MAX_PROGRAM } else { Script::MAX_SOURCE };
    // A terminal gives its end of file only once.
    let more = if head.len() < WasiTier::MAGIC.len() { 0 } else { u64::MAX };
    read(name, rest.map(|rest| head.chain(rest.take(more))), limit)
}

/// Reads one byte more than `limit`, so that a longer file can be refused.
fn read(name: &Path, opened: io::Result<impl Read>, limit: ByteSize) -> Result<Vec<u8>> {
    let mut source = Vec::new();
    opened.and_then(|file| file.take(limit.0 + 1).read_to_end(&mut source)).map_err(|error| {
        Error::denied(format!("cannot read {}: {error}", name.display()))
            .hint("give the path of a script, or the code itself with -c")
    })?;
    Ok(source)
}
