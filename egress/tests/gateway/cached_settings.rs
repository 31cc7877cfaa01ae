//! Remembering what the host's tools said.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rung_egress::Ecosystem::{self, Npm, Pip};
use rung_egress::Gateway;

use crate::fake_host::{BASIC, Host, with_password};
use crate::rig::{Index, get};

const ANSWERS: [(&str, &str); 2] = [
    ("FAKE_CONFIGURATION", "global.index-url='http://index.invalid'"),
    ("FAKE_NPM", r#"{"registry": "http://index.invalid"}"#),
];

/// The gateway of a new process.
fn gateway(host: &Host, variables: &[(&str, &str)]) -> Gateway {
    let log = host.file("log", "");
    let variables = [&[("FAKE_LOG", &*log)][..], &ANSWERS, variables].concat();
    Gateway::new(host.settings(&variables).remember_in(host.path("notes")))
}

fn tool_ran(host: &Host) -> bool {
    !fs::read(host.path("log")).unwrap().is_empty()
}

async fn asks(host: &Host, ecosystem: Ecosystem, variables: &[(&str, &str)]) -> bool {
    assert_eq!(gateway(host, variables).source(ecosystem).await.unwrap(), "http://index.invalid/");
    tool_ran(host)
}

#[tokio::test]
async fn a_tool_is_asked_again_only_when_its_answer_may_have_changed() {
    for (ecosystem, file, variable) in
        [(Pip, "pip.conf", "PIP_TIMEOUT"), (Npm, ".npmrc", "NPM_config_fund")]
    {
        let host = Host::new();
        let tool = ecosystem.as_str();
        let asks_once = async |variables: &[_], after: &str| {
            assert!(asks(&host, ecosystem, variables).await, "{tool} after {after}");
            assert!(!asks(&host, ecosystem, variables).await, "{tool} again after {after}");
        };
        asks_once(&[], "nothing").await;
        assert!(!asks(&host, ecosystem, &[("UNRELATED", "1")]).await);
        host.file(file, "");
        asks_once(&[], "a new file").await;
        host.file(file, "# more");
        asks_once(&[], "an edit").await;
        host.file(&format!("notes/{tool}.json"), "damaged");
        asks_once(&[], "damage").await;
        asks_once(&[(variable, "1")], "a new variable").await;
        asks_once(&[], "a variable's removal").await;

        fs::remove_file(host.path(tool)).unwrap();
        let failure = gateway(&host, &[]).source(ecosystem).await.unwrap_err();
        assert!(failure.cause.contains(&format!("has no {tool}")), "{failure:?}");
    }
}

#[tokio::test]
async fn a_variable_that_an_npmrc_names_counts_too() {
    let host = Host::new();
    host.file(".npmrc", "registry=http://${NAME}.invalid");
    for name in ["first", "second"] {
        let source = gateway(&host, &[("FAKE_NPM", "{}"), ("NAME", name)]).source(Npm).await;
        assert_eq!(source.unwrap(), format!("http://{name}.invalid/"));
    }
}

#[tokio::test]
async fn a_note_is_private_and_holds_no_credentials() {
    let host = Host::new();
    let index = Index::start().await;
    let secret = format!("global.index-url='{}'", with_password(&index.url()));
    let proxy = format!("global.index-url='{}'\nglobal.proxy='name:p%40ss@[::1]'", index.url());
    for (configuration, opt_in, asks_again) in
        [(&secret, "", false), (&secret, "1", true), (&proxy, "", true)]
    {
        let variables =
            [("FAKE_CONFIGURATION", &**configuration), ("RUNG_PIP_CREDENTIALS", opt_in)];
        let source = gateway(&host, &variables).source(Pip).await.unwrap();
        let note = fs::read_to_string(host.path("notes/pip.json")).unwrap();
        assert!(!note.contains("name:") && !note.contains("bmFtZTpwQHNz"), "{note}");

        let later = gateway(&host, &variables);
        assert!(later.source(Pip).await.unwrap() == source && !tool_ran(&host));
        get(&later, "/pypi/simple/demo/").await;
        assert_eq!(tool_ran(&host), asks_again, "{configuration}");
        assert_eq!(index.requests_seen().pop().unwrap().contains(BASIC), opt_in == "1");
    }
    let mode = |name| host.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("notes"), mode("notes/pip.json")), (0o700, 0o600));
}

#[tokio::test]
async fn a_named_server_gets_round_a_failure_which_leaves_no_note() {
    let host = Host::new();
    let named = ("RUNG_PIP_INDEX", "http://index.invalid");
    gateway(&host, &[("FAKE_STATUS", "1")]).source(Pip).await.unwrap_err();
    gateway(&host, &[("FAKE_STATUS", "1"), named]).origin(Pip).await.unwrap();
    assert!(tool_ran(&host) && !host.path("notes").exists());
}
