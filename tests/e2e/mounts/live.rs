//! A session, live or paused, while the host edits its granted folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::rung::{AMPLE_TIME, Run, assert_says, finish, lines_of, rung, text};

/// A client of `rung mcp`, which can have several calls under way.
pub struct Client {
    child: Child,
    lines: Box<dyn Iterator<Item = String>>,
    last_id: u64,
    answers: BTreeMap<u64, Value>,
}

impl Client {
    pub fn start(options: &[&str]) -> Self {
        Self::new(rung(["mcp", AMPLE_TIME]).args(options).stdin(Stdio::piped()).spawn().unwrap())
    }

    pub fn finish(mut self) {
        drop(self.child.stdin.take());
        finish(self.child);
    }

    fn new(mut child: Child) -> Self {
        let lines = Box::new(lines_of(&mut child));
        let mut client = Self { child, lines, last_id: 0, answers: BTreeMap::new() };
        let about = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about});
        client.send(json!({"id": 0, "method": "initialize", "params": hello}));
        client.lines.next().unwrap();
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn begin(&mut self, tool: &str, text: &str) -> u64 {
        let key = match tool {
            "run_code" => "code",
            "run_command" => "command",
            _ => "path",
        };
        self.last_id += 1;
        let params = json!({"name": tool, "arguments": {key: text}});
        self.send(json!({"id": self.last_id, "method": "tools/call", "params": params}));
        self.last_id
    }

    #[track_caller]
    fn expect_answer(&mut self, id: u64, expected: &str) {
        while !self.answers.contains_key(&id) {
            let message: Value = serde_json::from_str(&self.lines.next().unwrap()).unwrap();
            self.answers.extend(message["id"].as_u64().map(|id| (id, message)));
        }
        let answer = &self.answers[&id];
        let text = answer["result"]["content"][0]["text"].as_str().unwrap_or_default();
        assert!(text.contains(expected), "expected {expected:?} in {answer}");
    }

    #[track_caller]
    pub fn expect(&mut self, tool: &str, text: &str, expected: &str) {
        let id = self.begin(tool, text);
        self.expect_answer(id, expected);
    }
}

const LOOK: &str = "print(*(f'{n}={open(n).read()}' for n in sorted(os.listdir()) if n != 'd'))";

pub fn each_piece_of_work_sees_the_hosts_edits(tier: &str) {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let write = |name: &str, text: &str| fs::write(at(name), text).unwrap();
    fs::create_dir(at("d")).unwrap();
    for name in ["deleted", "grown", "held", "renamed", "same", "shrunk", "d/first.py"] {
        write(name, "10");
    }
    let mut command = rung(["mcp", AMPLE_TIME, "--tier", tier, "--dir", "."]);
    let mut client =
        Client::new(command.current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap());
    let start = "import os, sys, time; sys.path.append('/workspace/d'); import first\n\
        held = open('held'); print(os.path.exists('new'))";
    client.expect("run_code", start, "False");
    client.expect("run_code", LOOK, "deleted=10 grown=10 held=10 renamed=10 same=10 shrunk=10");

    for (name, text) in [("grown", "1000"), ("held", "200"), ("same", "30"), ("shrunk", "4")] {
        write(name, text);
    }
    write("new", "5");
    write("d/second.py", "value = 'imported'");
    write("temporary", "60");
    fs::rename(at("temporary"), at("renamed")).unwrap();
    fs::remove_file(at("deleted")).unwrap();
    client.expect("run_code", "print('size', os.stat('held').st_size)", "size 3");
    let edited = "grown=1000 held=200 new=5 renamed=60 same=30 shrunk=4";
    client.expect("run_code", &format!("print('[', end=''); {LOOK}"), &format!("[{edited}"));
    client.expect("run_code", "import second; second.value", "imported");
    write("added", "by the host");
    client.expect("read_file", "added", "by the host");

    // The cell goes on until a request has taken in the name that it waits for.
    let waiting = "os.chdir('d')\nwhile 'go' not in os.listdir(): time.sleep(0.02)\nprint('went')";
    let cell = client.begin("run_code", waiting);
    for text in ["one", "longer"] {
        write("grown", text);
        client.expect("read_file", "grown", text);
        if tier != "wasm" {
            write("same", text);
            write(text, "!");
            client.expect("run_command", &format!("cat same {text}"), &format!("{text}!"));
        }
    }
    write("d/go", "now");
    client.expect("read_file", "d/go", "now");
    client.expect_answer(cell, "went");
    drop(client.child.stdin.take());
    finish(client.child);
}

/// A session with a folder as its `rw` working directory, which is paused after each cell.
struct Paused<'a> {
    folder: &'a Path,
    name: String,
}

impl<'a> Paused<'a> {
    fn start(folder: &'a Path, tier: &str, code: &str) -> Self {
        let name = format!("held{}", folder.file_name().unwrap().display()).replace('.', "-");
        let mut command = rung(["run", AMPLE_TIME, "--session", &name, "--tier", tier, "-c", code]);
        command.args(["--mount", ".:/workspace:rw"]);
        assert_says(&command.current_dir(folder).run(), 0, &[]);
        Self { folder, name }
    }

    #[track_caller]
    fn run(&self, code: &str) -> String {
        let mut command = rung(["run", "--session", &self.name, "-c", code]);
        let output = command.current_dir(self.folder).run();
        assert_says(&output, 0, &[]);
        text(&output.stdout)
    }
}

pub fn held_files_hide_no_edit_after_a_pause(tier: &str) {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("d")).unwrap();
    for name in ["closed", "deleted", "edited", "renamed"] {
        fs::write(at("d").join(name), "old").unwrap();
    }
    let start = format!(
        "import os; os.chdir('d'); {LOOK}\n\
         held = [open(n, 'r+b', 0) for n in ['deleted', 'edited', 'renamed']]"
    );
    let session = Paused::start(folder.path(), tier, &start);
    for name in ["d/added", "d/closed", "d/edited", "temporary"] {
        fs::write(at(name), "newer").unwrap();
    }
    fs::rename(at("temporary"), at("d/renamed")).unwrap();
    fs::remove_file(at("d/deleted")).unwrap();
    assert_eq!(session.run(LOOK), "added=newer closed=newer edited=newer renamed=newer\n");

    let write = "with open('edited', 'a') as new: new.write('!')\n\
        for file in held:\n  try: file.write(b'x' * 4096)\n  except OSError: print('refused')";
    assert_eq!(session.run(write), "refused\n".repeat(3));
    assert_eq!(fs::read_to_string(at("d/edited")).unwrap(), "newer!");
}

/// Runs a statement on the host's `d.db`, and returns the rows of its table.
fn on_host(folder: &Path, statement: &str) -> String {
    let code = format!("{CONNECT}; db.execute('{statement}'); db.commit(); {ROWS}");
    let output = Command::new("python3").args(["-c", &code]).current_dir(folder).output().unwrap();
    assert_says(&output, 0, &[]);
    text(&output.stdout)
}

const CONNECT: &str = "import sqlite3; db = sqlite3.connect('d.db')";
const ROWS: &str = "print([n for n, in db.execute('select * from t')])";

pub fn held_databases_follow_the_host(tier: &str) {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path();
    on_host(folder, "create table t as select 1");
    let session = Paused::start(folder, tier, &format!("{CONNECT}; {ROWS}"));
    on_host(folder, "insert into t values(2)");
    assert_eq!(session.run(ROWS), "[1, 2]\n");
    session.run("db.execute('insert into t values(3)'); db.commit()");
    assert_eq!(on_host(folder, "insert into t values(4)"), "[1, 2, 3, 4]\n");
    assert_eq!(session.run(&format!("db.execute('begin'); {ROWS}")), "[1, 2, 3, 4]\n");

    // The transaction is older than the host's row, so its commit would erase that.
    on_host(folder, "insert into t values(5)");
    session.run("pass");
    let commit = "try: db.execute('insert into t values(6)'); db.commit()\n\
        except sqlite3.Error as error: print(error)";
    assert_eq!(session.run(commit), "disk I/O error\n");
    assert_eq!(on_host(folder, "select 1"), "[1, 2, 3, 4, 5]\n");

    session.run(&format!("{CONNECT}; {ROWS}"));
    fs::copy(folder.join("d.db"), folder.join("copy")).unwrap();
    on_host(folder, "insert into t values(7)");
    assert_eq!(session.run(ROWS), "[1, 2, 3, 4, 5, 7]\n");
    fs::rename(folder.join("copy"), folder.join("d.db")).unwrap();
    assert_eq!(session.run(commit), "disk I/O error\n");

    let mut command = rung(["mcp", AMPLE_TIME, "--tier", tier, "--dir", "."]);
    let mut live = Client::new(command.current_dir(folder).stdin(Stdio::piped()).spawn().unwrap());
    live.expect("run_code", &format!("{CONNECT}; {ROWS}"), "[1, 2, 3, 4, 5]");
    on_host(folder, "delete from t");
    live.expect("run_code", &format!("{commit}\n{ROWS}"), "[6]");
    drop(live.child.stdin.take());
    finish(live.child);
}

/// A Python on the host that keeps its variables, and so can keep a connection open.
struct HostPython {
    child: Child,
    lines: Box<dyn Iterator<Item = String>>,
}

impl HostPython {
    fn start(folder: &Path) -> Self {
        let serve = "import sys\nfor line in sys.stdin: exec(line); print('done', flush=True)";
        let mut command = Command::new("python3");
        command.args(["-B", "-c", serve]).current_dir(folder);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: Box::new(lines_of(&mut child)), child }
    }

    fn run(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        assert_eq!(self.lines.next().unwrap().trim(), "done");
    }
}

pub fn a_logged_database_never_answers_from_an_old_cache(tier: &str) {
    const FAILURE: &str = "disk I/O error";
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("logged.py"), include_str!("logged_database.py")).unwrap();
    let mut host = HostPython::start(folder.path());
    host.run(
        "from logged import *; connect().execute('create table t as select 1').connection.close()",
    );
    let mut command = rung(["mcp", AMPLE_TIME, "--tier", tier, "--dir", "."]);
    let mut job = Client::new(command.current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap());
    job.expect("run_code", "from logged import *; db = connect(); attempt(db)", "rows [1]");

    // The host changes the file itself, then begins a log, and then adds to that.
    for (edit, rows) in [
        ("db = connect(); db.execute('insert into t values(2)'); db.close()", "rows [1, 2]"),
        ("db = connect(); db.execute('insert into t values(3)')", "rows [1, 2, 3]"),
        ("db.execute('insert into t values(4)')", "rows [1, 2, 3, 4]"),
    ] {
        job.expect("run_code", "attempt(db)", "rows");
        host.run(edit);
        job.expect("run_code", "attempt(db)", FAILURE);
        job.expect("run_code", "attempt(db, 'insert into t values(0)')", FAILURE);
        job.expect("run_code", "db.close(); db = connect(); attempt(db)", rows);
    }

    // A write to the log makes all of the database the job's, so no mixture of the two shows.
    job.expect("run_code", "attempt(db, 'insert into t values(5)')", "rows []");
    host.run("db.executescript('drop table t; create table other(a, b); vacuum'); db.close()");
    job.expect("run_code", "db.close(); attempt(connect())", "rows [1, 2, 3, 4, 5]");
    for child in [&mut job.child, &mut host.child] {
        drop(child.stdin.take());
    }
    finish(job.child);
    assert!(host.child.wait().unwrap().success());
}
