//! Drives the real server with real clients: the tests in `tests/clients`.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use libtest_mimic::Trial;
use rustix::process::Signal;

use crate::rung::{self, BINARY, Run, TESTS, rung, text};

pub fn trials() -> Vec<Trial> {
    let names = fs::read_dir(sources())
        .unwrap()
        .flatten()
        .map(|entry| entry.file_name().into_string().unwrap());
    let names = names.filter(|name| name.starts_with("test_") || name.ends_with(".test.mjs"));
    names.map(|name| crate::trial(format!("clients::{name}"), move || drive(&name))).collect()
}

fn sources() -> PathBuf {
    fs::canonicalize(TESTS).unwrap().join("clients")
}

/// A folder with the published clients.
pub fn installed() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clients");
        fs::create_dir_all(&folder).unwrap();
        let mut install = Command::new("sh");
        install.arg(sources().join("install.sh")).arg(sources()).current_dir(&folder);
        assert!(install.status().unwrap().success());
        folder
    })
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        rung::signal(&self.0, Signal::TERM);
        self.0.wait().unwrap();
    }
}

fn drive(name: &str) {
    let folder = installed();
    let data = rung::data().join(name);
    let mut serve = rung(["serve", "--listen=127.0.0.1:0", "--warm=0", "--drain=0"]);
    let mut server = Server(serve.env("RUNG_DATA", &data).spawn().unwrap());
    let mut stderr = BufReader::new(server.0.stderr.take().unwrap());
    let mut line = String::new();
    stderr.read_line(&mut line).unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut log_writer = log.reopen().unwrap();
    std::thread::spawn(move || io::copy(&mut stderr, &mut log_writer));
    let url = line.trim().strip_prefix("rung: listening on ").unwrap_or_else(|| panic!("{line}"));
    let key = fs::read_to_string(data.join("keys/default.secret")).unwrap();

    let mut client = Command::new("sh");
    client.arg(sources().join("run.sh")).arg(sources().join(name)).current_dir(folder);
    client.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    client.envs(["RUNG_URL", "E2B_API_URL", "E2B_SANDBOX_URL"].map(|name| (name, url)));
    client.env("RUNG_BINARY", BINARY).env("RUNG_API_KEY", key.trim());
    client.env("RUNG_TEST_SERVER_LOG", log.path());
    client.env("E2B_API_KEY", key.trim().replace("rung_", "e2b_"));
    let output = client.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).run();
    assert!(
        output.status.success(),
        "{}{}\nThe server's log:\n{}",
        text(&output.stdout),
        text(&output.stderr),
        text(&fs::read(log.path()).unwrap())
    );
}
