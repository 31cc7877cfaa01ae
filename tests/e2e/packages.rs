//! Installs, from an index that the tests serve.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use libtest_mimic::Trial;
use serde_json::json;

use crate::index::Server;
use crate::rung::{AMPLE_TIME, Run, assert_includes, assert_says, json, rung, text, vm_backend};

pub fn trials() -> Vec<Trial> {
    crate::trials!("packages::":
        a_failed_install_names_its_cause,
        a_layer_is_refreshed_after_a_day_and_outlives_its_index,
    )
}

pub fn vm_trials() -> Vec<Trial> {
    crate::trials!("vm::packages::":
        a_declared_native_package_is_installed_once_and_the_job_climbs,
        pip_works_as_a_command_and_the_guest_reaches_nothing_else,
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
