//! SIGTERM, a closed terminal and a reader that goes away: what becomes of sessions and files.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use libtest_mimic::Trial;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::rung::{AMPLE_TIME, BINARY, Run, assert_says, finish, rung, signal, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("command_line::stopping::":
        a_signal_at_the_prompt_pauses_a_named_session,
        a_closed_output_pauses_a_named_session,
        a_cell_that_will_not_end_costs_no_earlier_work,
        a_terminated_job_saves_new_files_and_replaces_none,
        nohup_keeps_a_job_running,
    )
}

/// A folder to work in, which has its own data folder.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn rung(&self, arguments: &[&str]) -> Command {
        let mut command = rung(arguments);
        command.arg(AMPLE_TIME).env("RUNG_DATA", self.0.path().join("data")).current_dir(&self.0);
        command
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path)).unwrap()
    }

    /// The files of the session `s`, and its variable `x`.
    fn session(&self) -> String {
        let code = "import os; print(sorted(os.listdir()), globals().get('x'))";
        text(&self.rung(&["run", "--session=s", "-c", code]).run().stdout)
    }
}

/// Starts a command, types `input`, and waits until it prints `ready`.
fn ready(command: &mut Command, input: &str) -> Child {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("ready"), "{line}");
    child
}

const WORK: &str = "x = 1; _ = open('work', 'w').write('done')";

fn a_signal_at_the_prompt_pauses_a_named_session() {
    for (name, number, status) in [("HUP", Signal::HUP, 129), ("TERM", Signal::TERM, 143)] {
        let host = Host::new();
        // The tests themselves may run under `nohup`.
        let mut command = Command::new("env");
        command.arg(format!("--default-signal={name}")).arg(BINARY);
        command
            .args(["repl", "--session=s", "--out=out"])
            .env("RUNG_DATA", host.0.path().join("data"));
        command.current_dir(&host.0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = ready(&mut command, &format!("{WORK}\n'ready'\n"));
        let _held_open = child.stdin.take();
        signal(&child, number);
        assert_says(&finish(child), status, &["paused the session s"]);
        assert_eq!((&*host.read("out/work"), &*host.session()), ("done", "['work'] 1\n"));
    }
}

fn a_closed_output_pauses_a_named_session() {
    let host = Host::new();
    let code = format!("{WORK}\nwhile True: print('ready')");
    let mut child = ready(&mut host.rung(&["run", "--session=s", "--out=out", "-c", &code]), "");
    drop(child.stdout.take());
    let output = finish(child);
    assert_says(&output, 141, &[]);
    assert_eq!(text(&output.stderr), "rung: paused the session s\n");
    assert_eq!((&*host.read("out/work"), &*host.session()), ("done", "['work'] 1\n"));
}

fn a_cell_that_will_not_end_costs_no_earlier_work() {
    let host = Host::new();
    let stuck = "print('ready', flush=True); sum(range(10 ** 15))";
    assert_says(&host.rung(&["run", "--session=s", "-c", WORK]).run(), 0, &[]);
    let child = ready(&mut host.rung(&["run", "--session=s", "-c", stuck]), "");
    signal(&child, Signal::TERM);
    assert_says(&finish(child), 143, &["stays as the command before left it"]);
    assert_eq!(host.session(), "['work'] 1\n");

    let cells = format!("open('more', 'w').close()\n# %%\n{stuck}");
    let child = ready(&mut host.rung(&["run", "--session=s", "--cells", "-c", &cells]), "");
    signal(&child, Signal::TERM);
    assert_says(&finish(child), 143, &["paused without its variables"]);
    assert_eq!(host.session(), "['more', 'work'] None\n");
}

fn a_terminated_job_saves_new_files_and_replaces_none() {
    let host = Host::new();
    for folder in ["out", "mounted"] {
        fs::create_dir(host.0.path().join(folder)).unwrap();
        fs::write(host.0.path().join(folder).join("old"), "good").unwrap();
    }
    let code = "for path in 'new', 'old', '/m/old': open(path, 'w').write('half')\n\
                print('ready')\nwhile True: pass";
    let arguments = ["run", "--out=out", "--mount=mounted:/m:rw", "-c", code];
    let child = ready(&mut host.rung(&arguments), "");
    signal(&child, Signal::TERM);
    assert_says(&finish(child), 143, &["keeps the old \"old\"", "its mounts are as they were"]);
    let files = ["out/new", "out/old", "mounted/old"].map(|path| host.read(path));
    assert_eq!(files, ["half", "good", "good"]);
}

fn nohup_keeps_a_job_running() {
    let mut command = Command::new("nohup");
    command.args([BINARY, "run", AMPLE_TIME, "-c", "print('ready'); print(input())"]);
    let mut child = ready(command.stdout(Stdio::piped()).stderr(Stdio::piped()), "");
    signal(&child, Signal::HUP);
    child.stdin.take().unwrap().write_all(b"still here\n").unwrap();
    let output = finish(child);
    assert_says(&output, 0, &[]);
    assert_eq!(text(&output.stdout), "still here\n");
}
