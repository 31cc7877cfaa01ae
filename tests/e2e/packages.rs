//! Installs, from an index that the tests serve.

mod installers;
mod requirements;

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::index::Server;
use crate::rung::{AMPLE_TIME, Run, assert_includes, assert_says, json, rung, text, vm_backend};

pub fn trials() -> Vec<Trial> {
    let own = crate::trials!("packages::":
        a_failed_install_names_its_cause,
        a_layer_is_refreshed_after_a_day_and_outlives_its_index,
        host_files_limit_what_a_job_installs,
        a_projects_own_index_is_not_replaced_by_the_hosts,
        a_release_age_passes_no_undated_file,
    );
    [own, installers::trials(), requirements::trials()].into_iter().flatten().collect()
}

pub fn vm_trials() -> Vec<Trial> {
    crate::trials!("vm::packages::":
        a_declared_native_package_is_installed_once_and_the_job_climbs,
        pip_works_as_a_command_and_the_guest_reaches_nothing_else,
        a_session_keeps_the_manifests_that_it_started_with,
    )
}

fn a_declared_native_package_is_installed_once_and_the_job_climbs() {
    let index = Server::package_index();
    let code = "import rungdemo; print(rungdemo.triple(14)); rungdemo.__file__";
    let mut command = rung(["run", "--json", "--pip", "rungdemo==1.0", "-c", code]);
    let expected = json!({
        "status": "ok", "stdout": "42\n", "stderr": "", "files": [],
        "value": "'/usr/local/lib/python3.13/dist-packages/rungdemo.abi3.so'",
        "tier": "vm", "backend": vm_backend(),
        "escalation": {"when": "before", "reason": "rungdemo, for pip, has native code"},
    });
    assert_includes(&json(&command.env("RUNG_PIP_INDEX", &index.url).run()), &expected);

    // The same request, made in two other ways.
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("all.txt"), "# pinned\r\nrungdemo==1.0\r\n").unwrap();
    let inline = format!("# /// script\n# dependencies = ['rungdemo==1.0']\n# ///\n{code}");
    for words in [&["-r", "all.txt", "-c", code][..], &["-c", &inline]] {
        let mut again = rung(["run", "--json"]);
        again.args(words).current_dir(&folder).env("RUNG_PIP_INDEX", &index.url);
        assert_includes(&json(&again.run()), &expected);
    }
    let denied = json(&command.args(["--packages", "deny"]).run());
    assert_includes(&denied, &json!({"status": "denied"}));
    assert_eq!(index.requests().len(), 2, "{:?}", index.requests());
}

fn a_layer_is_refreshed_after_a_day_and_outlives_its_index() {
    let index = Server::package_index();
    let script = "rm /usr/local/lib/python3*/*/rungdemo.*; curl -s localhost:3141/pypi/simple/a/";
    let run = || {
        let mut command = rung(["exec", "--pip", "rungdemo>0.1", "--packages", "declared"]);
        command.args(["--", "sh", "-ec", script]).env("RUNG_PIP_INDEX", &index.url).run()
    };
    let store = rung_store::Store::from_env().unwrap();
    let age = || {
        let listed = json(&rung(["cache", "--json"]).run());
        let mut layers = listed["entries"].as_array().unwrap().iter();
        let name = &layers.rfind(|entry| entry["about"] == "rungdemo>0.1").unwrap()["name"];
        let folder = store.entry_path(name.as_str().unwrap());
        let yesterday = SystemTime::now() - Duration::from_secs(25 * 60 * 60);
        File::open(folder.join("seal")).unwrap().set_modified(yesterday).unwrap();
    };
    for (is_old, requests) in [(false, 2), (false, 2), (true, 4), (false, 4)] {
        if is_old {
            age();
        }
        let output = run();
        assert_says(&output, 0, &[]);
        assert!(text(&output.stdout).contains("may not install"), "{output:?}");
        assert_eq!(index.requests().len(), requests);
    }
    index.break_down();
    age();
    assert_says(&run(), 0, &["using the earlier install"]);
}

fn pip_works_as_a_command_and_the_guest_reaches_nothing_else() {
    let index = Server::package_index();
    let script = include_str!("../fixtures/reach.sh");
    let mut command = rung(["exec", AMPLE_TIME, "--", "bash", "-c", script, "bash", &index.url]);
    let output = command.env("RUNG_PIP_INDEX", &index.url).run();
    let expected = "installed 1.0\ninterfaces lo\ndirect 000\nproxied 403\nother path 404\n";
    assert_eq!(text(&output.stdout), expected, "{}", text(&output.stderr));
    assert_eq!(index.requests().len(), 2, "{:?}", index.requests());
}

fn a_failed_install_names_its_cause() {
    let install = |url: &str| {
        rung(["run", "--pip", "absent", "-c", "print(1)"]).env("RUNG_PIP_INDEX", url).run()
    };
    let output = install(&Server::package_index().url);
    assert_says(
        &output,
        1,
        &["No matching distribution found for absent", "installing absent failed"],
    );
    assert_eq!(output.stdout, b"");

    let broken = Server::package_index();
    broken.break_down();
    let origin = broken.url.trim_end_matches("/simple/");
    assert_says(&install(&broken.url), 125, &["installing absent failed: ", origin, "hint: "]);
}

/// Runs rung in `folder`, with Linux's work in a process and `index` for both pip and npm.
fn with_index(folder: &Path, index: &Server, verb: &str, words: &[&str]) -> Value {
    let mut command = rung([verb, "--json", "--native", "process", AMPLE_TIME]);
    command.args(words).current_dir(folder);
    json(&command.env("RUNG_PIP_INDEX", &index.url).env("RUNG_NPM_REGISTRY", &index.url).run())
}

#[track_caller]
fn assert_mentions(text: &Value, phrases: &[&str]) {
    let has = |phrase: &&str| text.as_str().unwrap_or_default().contains(phrase);
    assert!(phrases.iter().all(has), "{phrases:?} in {text}");
}

fn host_files_limit_what_a_job_installs() {
    let index = Server::package_index();
    let folder = tempfile::tempdir().unwrap();
    let run = |verb, words: &[&str]| with_index(folder.path(), &index, verb, words);
    fs::write(folder.path().join("requirements.txt"), "rungdemo\n").unwrap();
    let script =
        "echo spelt-out >>requirements.txt; pip install -q spelt-out; pip install -q rungdemo";
    let result = run("exec", &["--dir", ".", "--", "sh", "-c", script]);
    assert_includes(&result, &json!({"status": "ok"}));
    assert_mentions(&result["hint"], &["spelt-out", "--packages allow"]);
    assert!(!index.requests().concat().contains("spelt-out"), "{:?}", index.requests());

    let ask = "curl -so /dev/null -w '%{http_code}' localhost:3141/pypi/simple/spelt-out/";
    fs::write(folder.path().join("job.sh"), ask).unwrap();
    for (options, status) in [
        (&["--file", "requirements.txt"][..], "403"),
        (&["--mount", ".:/data"], "403"),
        (&["--packages", "known"], "403"),
        (&["--dir", ".", "--packages", "allow"], "404"),
        (&["--dir", ".", "--approve", "auto", "--ceiling-package", "spelt-*"], "404"),
        (&[], "404"),
    ] {
        let result = run("run", &[options, &["job.sh"]].concat());
        assert_eq!(result["stdout"], status, "{options:?}: {result}");
    }
}

fn a_projects_own_index_is_not_replaced_by_the_hosts() {
    let index = Server::package_index();
    let folder = tempfile::tempdir().unwrap();
    let run = |verb, words: &[&str]| with_index(folder.path(), &index, verb, words);
    let private = Server::start(|_| None);
    let lines = format!("--extra-index-url {}/simple\nrungdemo\n", private.url);
    fs::write(folder.path().join("requirements.txt"), lines).unwrap();
    fs::write(folder.path().join(".npmrc"), format!("@corp:registry={}", private.url)).unwrap();

    let install = ["--dir", ".", "--", "pip", "install", "--retries=0", "-r", "requirements.txt"];
    let own = run("exec", &install);
    assert_includes(&own, &json!({"status": "error"}));
    assert_mentions(&own["hint"], &["requirements.txt", &private.url, "RUNG_PIP_PRIVATE_INDEX"]);
    let declared = run("exec", &["--dir", ".", "--npm", "@corp/lib", "--", "true"]);
    assert_includes(&declared, &json!({"status": "denied"}));
    assert_mentions(&declared["error"]["message"], &[".npmrc", "@corp:registry"]);
    assert!(index.requests().is_empty() && private.requests().is_empty());
}

fn a_release_age_passes_no_undated_file() {
    let index = Server::package_index();
    let folder = tempfile::tempdir().unwrap();
    let words = ["--min-release-age", "1d", "--pip", "rungdemo", "--", "true"];
    let result = with_index(folder.path(), &index, "exec", &words);
    assert_includes(&result, &json!({"status": "denied"}));
    assert_mentions(&result["error"]["message"], &["rungdemo has no date"]);
    assert_mentions(&result["hint"], &["--min-release-age"]);
    assert_eq!(index.requests(), ["/simple/rungdemo/"]);
}

fn a_session_keeps_the_manifests_that_it_started_with() {
    let index = Server::package_index();
    let folder = tempfile::tempdir().unwrap();
    let manifest = folder.path().join("requirements.txt");
    fs::write(&manifest, "rungdemo\n").unwrap();
    let cell = |code: &str| {
        let mut command = rung(["run", "--session", "manifests", "--mount", ".:/workspace:rw"]);
        command.args([AMPLE_TIME, "-c", code]).current_dir(&folder);
        command.env("RUNG_PIP_INDEX", &index.url).run()
    };
    assert_says(&cell("open('requirements.txt', 'w').write('spelt-out')"), 0, &[]);
    assert_eq!(fs::read_to_string(&manifest).unwrap(), "spelt-out");
    let ask = "!for name in rungdemo spelt-out; do curl -s localhost:3141/pypi/simple/$name/; done";
    assert_says(&cell(ask), 0, &["spelt-out", "--packages allow"]);
    assert_eq!(index.requests(), ["/simple/rungdemo/"]);
}
