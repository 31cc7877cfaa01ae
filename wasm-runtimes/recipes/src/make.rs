//! What all recipes share: each is a Makefile, embedded with its C files.

use std::process::Command;
use std::{env, thread};

use rung_api::Hint;
use rung_store::{Build, Error, Result};

/// Pairs each path with the contents of that file under a folder of `wasm-runtimes`.
macro_rules! embed {
    ($folder:literal: $($path:literal),+ $(,)?) => {
        [$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../", $folder, "/", $path)))),+]
    };
}
pub(crate) use embed;

/// Writes embedded files into the work folder.
pub fn write_files<'a>(
    build: &Build<'_>,
    files: impl IntoIterator<Item = &'a (&'a str, &'a str)>,
) -> Result<()> {
    files.into_iter().try_for_each(|(path, text)| build.write(build.work().join(path), text))
}

/// Makes each target of the work folder's `recipe/Makefile`, as a step of the name beside it.
pub fn run(build: &Build<'_>, steps: &[(&str, &str)]) -> Result<()> {
    let work = build.work();
    let host_path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([work.join("bin")].into_iter().chain(env::split_paths(&host_path)))
        .map_err(|_| Error::Recipe {
            message: format!("cannot build in {}, whose path has a colon", work.display()),
            hint: Hint::operator("set RUNG_HOME to another folder"),
        })?;
    let jobs = thread::available_parallelism().map_or(1, usize::from);
    for (target, step) in steps {
        let mut make = Command::new("make");
        make.args(["--file=recipe/Makefile", &format!("--jobs={jobs}"), target]);
        // The user's own CFLAGS, PYTHONPATH and the like are not meant for this build.
        make.env_clear().env("PATH", &path).env("RUNG_WORK", work).env("TMPDIR", work);
        build.run(step, &mut make)?;
    }
    Ok(())
}
