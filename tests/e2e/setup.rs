//! Setting rung up, in a cache of its own.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use rustix::process::Signal;
use serde_json::json;

use crate::index::Server;
use crate::lifetime::{children, eventually, is_gone};
use crate::rung::{Run, assert_includes, assert_says, finish, json, rung, signal, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("setup::":
        a_failed_download_is_explained_and_caches_nothing,
        an_interrupted_set_up_leaves_no_process_and_caches_nothing,
        a_cache_that_cannot_be_made_is_explained,
        a_cache_that_cannot_take_a_jobs_files_is_explained,
        doctor_builds_nothing,
        the_data_pack_is_built_last_unless_it_is_left_out,
        a_job_says_that_it_lacks_the_data_pack,
        without_the_shell_commands_climb_and_say_so,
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
    assert_eq!(text(&output.stdout).matches("not built yet").count(), 3);
    assert_eq!(entries(home.path()), 0);
}

/// Returns a cache that has the wasm tier, and nothing of the data pack.
fn without_the_data_pack() -> tempfile::TempDir {
    cache_with(&["part of a tier", "part of the shell"])
}

/// Returns a cache that has those of the shared one's entries that are described in these words.
fn cache_with(descriptions: &[&str]) -> tempfile::TempDir {
    let home = tempfile::tempdir().unwrap();
    let entries = home.path().join("entries");
    fs::DirBuilder::new().mode(0o700).create(&entries).unwrap();
    let cache = json(&rung(["cache", "--json"]).run());
    let shared = Path::new(cache["folder"].as_str().unwrap()).join("entries");
    let all = cache["entries"].as_array().unwrap().iter();
    for entry in all.filter(|entry| descriptions.iter().any(|about| entry["about"] == *about)) {
        let name = entry["name"].as_str().unwrap();
        std::os::unix::fs::symlink(shared.join(name), entries.join(name)).unwrap();
    }
    home
}

fn the_data_pack_is_built_last_unless_it_is_left_out() {
    let home = without_the_data_pack();
    let mirror = Server::start(|_| None);
    let set_up = |options: &[&str]| {
        set_up("wasm", home.path(), &mirror).env_remove("RUNG_DATA_PACK").args(options).run()
    };
    let tries = ["the wasm tier is ready", "takes about", "cannot download", "--no-data-pack"];
    assert_says(&set_up(&[]), 125, &tries);
    for [leave_out, take_in] in [["--no-data-pack", "--data-pack"], ["--no-numpy", "--numpy"]] {
        for options in [&[leave_out][..], &[]] {
            assert_says(&set_up(options), 0, &["the data pack is left out"]);
        }
        assert_says(&set_up(&[take_in]), 125, &tries);
    }
    assert_says(&rung(["setup", "--data-pack"]).run(), 125, &["RUNG_DATA_PACK is 0"]);
    let output = rung(["run", "-c", "1"]).env("RUNG_DATA_PACK", "no").run();
    assert_says(&output, 125, &["RUNG_DATA_PACK", "0 or 1"]);
}

fn a_job_says_that_it_lacks_the_data_pack() {
    let home = without_the_data_pack();
    let before = entries(home.path());
    let hint = |code: &str| {
        let mut command = rung(["run", "--json", "--tier=wasm", "-c", code]);
        let output = command.env("RUNG_HOME", home.path()).env_remove("RUNG_DATA_PACK").run();
        json(&output)["hint"].as_str().unwrap().contains("rung setup --data-pack")
    };
    assert!(hint("import numpy") && hint("__import__('numpy')"));
    assert!(!hint("import scipy") && !hint("import numpy, scipy"));
    assert_eq!(entries(home.path()), before);
}

fn without_the_shell_commands_climb_and_say_so() {
    let home = cache_with(&["part of a tier"]);
    let mirror = Server::start(|_| None);
    let run = |words: &[&str]| {
        let mut command = rung(words);
        command.env("RUNG_HOME", home.path()).env("RUNG_DEBIAN_MIRROR", &mirror.url).run()
    };
    let child = "import subprocess; subprocess.run(['echo', 'a'])";
    for words in [["exec", "--json", "echo", "a"], ["run", "--json", "-c", child]] {
        let expected = json!({"stdout": "a\n", "tier": "vm", "hint": "wasm lacks the shell…"});
        assert_includes(&json(&run(&words)), &expected);
    }
    assert_eq!(mirror.requests().len(), 0);
    assert_says(&run(&["exec", "--tier=wasm", "true"]), 125, &["cannot download"]);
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
