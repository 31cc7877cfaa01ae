//! A live session, while the host edits its granted folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::rung::{AMPLE_TIME, finish, lines_of, rung};

/// A client of `rung mcp`, which can have several calls under way.
struct Client {
    child: Child,
    lines: Box<dyn Iterator<Item = String>>,
    last_id: u64,
    answers: BTreeMap<u64, Value>,
}

impl Client {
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
    fn expect(&mut self, tool: &str, text: &str, expected: &str) {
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
