//! What all recipes share: each is a Makefile, embedded with its C files.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use rung_api::Hint;
use rung_store::{Build, Error, PathContext, Recipe, Result};

/// The memory that compiling a large file of C takes.
const USUAL_JOB_MIB: u64 = 400;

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

/// Makes embedded files, and their paths, inputs of a recipe.
pub fn with_files(recipe: Recipe, files: &[(&str, &str)]) -> Recipe {
    files.iter().fold(recipe, |recipe, (path, text)| recipe.input(path).input(text))
}

/// Shows a build the cache entry `entry`, at `path` in its work folder.
pub fn show(build: &Build<'_>, entry: &Path, path: &str) -> Result<()> {
    let link = build.work().join(path);
    if let Some(folder) = link.parent() {
        fs::create_dir_all(folder).at("create", folder)?;
    }
    symlink(entry, &link).at("write", &link)
}

/// Gives a file of another entry a second name, or copies it if the disk has no hard links.
pub fn link_or_copy(original: &Path, link: &Path) -> Result<()> {
    let copy = |_| fs::copy(original, link).map(drop);
    fs::hard_link(original, link).or_else(copy).at("write", link)
}

/// Makes each target of the work folder's `recipe/Makefile`, as a step of the name beside it.
pub fn run(build: &Build<'_>, steps: &[(&str, &str)]) -> Result<()> {
    run_within(build, steps, USUAL_JOB_MIB)
}

/// Does what [`run`] does, for a Makefile of which one command may take `job_mib` MiB of memory.
pub fn run_within(build: &Build<'_>, steps: &[(&str, &str)], job_mib: u64) -> Result<()> {
    let work = build.work();
    let host_path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([work.join("bin")].into_iter().chain(env::split_paths(&host_path)))
        .map_err(|_| Error::Recipe {
            message: format!("cannot build in {}, whose path has a colon", work.display()),
            hint: Hint::operator("set RUNG_HOME to another folder"),
        })?;
    let jobs = jobs_that_fit(job_mib);
    for (target, step) in steps {
        let mut make = Command::new("make");
        make.args(["--file=recipe/Makefile", &format!("--jobs={jobs}"), target]);
        // The user's own CFLAGS, PYTHONPATH and the like are not meant for this build.
        make.env_clear().env("PATH", &path).env("RUNG_WORK", work).env("TMPDIR", work);
        build.run(step, &mut make)?;
    }
    Ok(())
}

/// Returns how many processors rung may use.
pub fn processors() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Returns how many commands of `job_mib` MiB each this host can run at once.
pub fn jobs_that_fit(job_mib: u64) -> usize {
    job_count(processors(), free_mib(), job_mib)
}

/// Returns how many commands to run at once: one on each processor, as far as memory allows.
fn job_count(processors: usize, free_mib: Option<u64>, job_mib: u64) -> usize {
    let fitting = free_mib.and_then(|free| usize::try_from(free.checked_div(job_mib)?).ok());
    fitting.map_or(processors, |fitting| fitting.clamp(1, processors))
}

/// Returns the memory that the host has to spare, within the limit of any container.
fn free_mib() -> Option<u64> {
    let figures = fs::read_to_string("/proc/meminfo").ok()?;
    let line = figures.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let free_kib: u64 = line.split_whitespace().next()?.parse().ok()?;
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    let limit_bytes = limit.trim().parse().unwrap_or(u64::MAX);
    Some((free_kib >> 10).min(limit_bytes >> 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn as_many_commands_run_as_have_a_processor_and_memory() {
        for (processors, free_mib, jobs) in
            [(8, Some(64_000), 8), (64, Some(3_500), 3), (8, Some(200), 1), (8, None, 8)]
        {
            assert_eq!(job_count(processors, free_mib, 1_000), jobs, "{free_mib:?}");
        }
        assert!(free_mib().is_some());
    }
}
