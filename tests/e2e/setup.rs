//! Setting rung up, in a cache of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use rustix::process::Signal;

use crate::index::Server;
use crate::lifetime::{children, eventually, is_gone};
use crate::rung::{Run, assert_says, finish, json, rung, signal, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("setup::":
        a_failed_download_is_explained_and_caches_nothing,
        an_interrupted_set_up_leaves_no_process_and_caches_nothing,
        a_cache_that_cannot_be_made_is_explained,
        a_cache_that_cannot_take_a_jobs_files_is_explained,
        doctor_builds_nothing,
        an_exported_cache_runs_a_job_with_nothing_to_download,
        the_manual_and_the_completions_have_every_command,
    )
}

fn set_up(tier: &str, home: &Path, mirror: &Server) -> Command {
    let mut command = rung(["setup", "--tier", tier]);
    command.env("RUNG_HOME", home).env("RUNG_DEBIAN_MIRROR", &mirror.url);
    command
}

fn entries(home: &Path) -> usize {
    fs::read_dir(home.join("entries")).map_or(0, Iterator::count)
}

fn a_failed_download_is_explained_and_caches_nothing() {
    let home = tempfile::tempdir().unwrap();
    let mirror = Server::start(|_| None);
    for tier in ["wasm", "vm"] {
        let output = set_up(tier, home.path(), &mirror).run();
        assert_says(
            &output,
            125,
            &["cannot download", &mirror.url, "hint: ", "RUNG_DEBIAN_MIRROR"],
        );
    }
    assert_eq!(entries(home.path()), 0);
}

fn an_interrupted_set_up_leaves_no_process_and_caches_nothing() {
    for (tier, how) in [("wasm", Signal::INT), ("vm", Signal::INT), ("wasm", Signal::KILL)] {
        let home = tempfile::tempdir().unwrap();
        let stalled = Server::start(|_| {
            loop {
                std::thread::park();
            }
        });
        let child = set_up(tier, home.path(), &stalled).spawn().unwrap();
        eventually(|| !stalled.requests().is_empty());
        let mut family = children(child.id());
        let mut searched = 0;
        while let Some(process) = family.get(searched) {
            family.extend(children(*process));
            searched += 1;
        }
        assert!(family.len() > 1);

        signal(&child, how);
        let output = finish(child);
        if how == Signal::INT {
            assert_says(&output, 130, &["first-time set-up", "interrupted"]);
        }
        eventually(|| family.iter().copied().all(is_gone));
        assert_eq!(entries(home.path()), 0);
        // The next try gets the lock, and as far as its own download.
        let output = set_up(tier, home.path(), &Server::start(|_| None)).run();
        assert_says(&output, 125, &["cannot download"]);
    }
}

fn a_cache_that_cannot_be_made_is_explained() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = rung(["run", "-c", "1"]).env("RUNG_HOME", file.path()).run();
    assert_says(&output, 125, &[&file.path().to_string_lossy(), "hint: ", "RUNG_HOME"]);
}

fn a_cache_that_cannot_take_a_jobs_files_is_explained() {
    let home = tempfile::Builder::new().prefix("with a space").tempdir().unwrap();
    let entries = rung_store::Store::from_env().unwrap().root().join("entries");
    std::os::unix::fs::symlink(entries, home.path().join("entries")).unwrap();
    fs::write(home.path().join("tmp"), "in the way").unwrap();
    let mut command = rung(["run", "-c", "open('f', 'wb').write(bytes(1 << 23))"]);
    let output = command.env("RUNG_HOME", home.path()).run();
    assert_says(&output, 125, &["cannot keep the job's files in", "hint: free some space"]);
}

fn doctor_builds_nothing() {
    let home = tempfile::tempdir().unwrap();
    let output = rung(["doctor"]).env("RUNG_HOME", home.path()).run();
    assert_says(&output, 0, &[]);
    assert_eq!(text(&output.stdout).matches("not built yet").count(), 2);
    assert_eq!(entries(home.path()), 0);
}

fn an_exported_cache_runs_a_job_with_nothing_to_download() {
    let folder = tempfile::tempdir().unwrap();
    let mirror = Server::start(|_| None);
    let home = folder.path().join("cache");
    let file = folder.path().join("cache.tar.gz");
    let job = || rung(["run", "--lang", "js", "-c", "console.log(6 * 7)"]);
    assert_says(&job().run(), 0, &[]);
    let cache = json(&rung(["cache", "--json"]).run());
    let engines =
        cache["entries"].as_array().unwrap().iter().filter(|entry| entry["kind"] == "quickjs");
    let mut export = rung(["cache", "export"]);
    export.arg(&file).args(engines.map(|engine| engine["name"].as_str().unwrap()));
    assert_says(&export.run(), 0, &["exported"]);
    assert_says(&export.run(), 125, &["cache.tar.gz", "exists"]);

    assert_says(
        &rung(["cache", "import"]).arg(&file).env("RUNG_HOME", &home).run(),
        0,
        &["imported"],
    );
    let output = job().env("RUNG_HOME", &home).env("RUNG_DEBIAN_MIRROR", &mirror.url).run();
    assert_eq!((&*text(&output.stdout), mirror.requests().len()), ("42\n", 0), "{output:?}");
}

fn the_manual_and_the_completions_have_every_command() {
    let folder = tempfile::tempdir().unwrap();
    assert_says(&rung(["man"]).arg(folder.path()).run(), 0, &[]);
    let page = fs::read_to_string(folder.path().join("rung.1")).unwrap();
    let scripts =
        ["bash", "zsh", "fish"].map(|shell| text(&rung(["completions", shell]).run().stdout));
    for command in ["run", "serve", "worker", "template"] {
        assert!(scripts.iter().chain([&page]).all(|text| text.contains(command)), "{command}");
        assert!(folder.path().join(format!("rung-{command}.1")).exists());
    }
}
