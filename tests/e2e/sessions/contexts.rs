//! A session's contexts and commands are each placed by themselves, and still see one machine.

use std::time::Duration;

use libtest_mimic::Trial;
use rung_scheduler::Language::{Bash, JavaScript, Python};
use rung_scheduler::TierName::{Vm, Wasm};
use rung_scheduler::{
    Cell, Command, CommandEvent, Data, Ending, Job, JobSettings, Language, Means, Outcome, Paused,
    RestoreScope, Scheduler, Script, SessionHandle, Status, TierName, Work,
};
use tokio::io::AsyncReadExt;

use crate::copies::with_scheduler;
use crate::rung::text;

pub fn trials() -> Vec<Trial> {
    crate::trials!("sessions::contexts::":
        a_command_leaves_both_interpreters_in_wasm,
        a_cell_sees_a_package_that_a_command_installed,
        a_cell_and_a_command_share_tmp,
        a_cell_sees_a_process_that_a_command_left_writing,
        an_abandoned_cell_undoes_nothing_that_a_command_wrote,
        a_replay_disturbs_no_running_process,
        a_pause_and_a_fork_keep_every_context,
        a_server_in_the_vm_sees_what_another_context_writes,
        an_idle_thread_in_the_vm_sees_what_wasm_writes,
        a_restart_writes_out_open_files_where_commands_see_them,
        a_command_respects_a_cells_open_transaction,
        a_cell_and_a_command_see_each_others_commits,
        a_cell_that_cannot_end_in_time_costs_no_earlier_variables,
    )
}

fn job() -> Job {
    let mut job = Job::new(Work::Python(Script::inline("")));
    job.policy.timeout = Some(Duration::from_secs(300));
    job
}

struct Session(SessionHandle);

impl Session {
    fn open(scheduler: &Scheduler) -> Self {
        scheduler.keep_warm(0);
        Self(SessionHandle::new(scheduler.session(job(), Box::pin(tokio::io::empty())).unwrap()))
    }

    /// Queues a cell, which must succeed.
    fn run(&self, language: Language, code: &str) -> impl Future<Output = Outcome> + use<> {
        let mut cell = Cell::new(code);
        cell.language = Some(language);
        let placed = self.0.run(cell, drop);
        async {
            let outcome = placed.await.into_result().unwrap();
            assert_eq!((&outcome.error, outcome.restarted), (&None, false));
            assert!(outcome.moved.as_ref().is_none_or(|moved| moved.whole), "{:?}", outcome.moved);
            outcome
        }
    }

    async fn expect(&self, language: Language, code: &str, tier: TierName, printed: &str) {
        let outcome = self.run(language, code).await;
        let seen = (outcome.tier(), text(&outcome.stdout));
        assert_eq!(seen, (Some(tier), printed.into()), "{code}: {:?}", outcome.escalation);
    }

    /// Runs a shell command in the VM, and returns its output. It must succeed.
    async fn shell(&self, script: &str) -> String {
        self.command(&format!("perl -e 1; {script}")).await
    }

    /// Runs a shell command on whichever tier can, and returns its output. It must succeed.
    async fn command(&self, script: &str) -> String {
        let words = ["bash", "-c", script].map(String::from).into();
        let mut command = self.0.start(Command { words, ..Command::default() }).await.unwrap();
        let mut output = Vec::new();
        loop {
            match command.next().await.unwrap() {
                CommandEvent::Output(piece) => output.extend(piece.bytes),
                CommandEvent::Exited(ending) => {
                    assert_eq!(ending, Ending::Code(0), "{script}: {}", text(&output));
                    return text(&output);
                }
            }
        }
    }
}

fn a_command_leaves_both_interpreters_in_wasm() {
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        let start = "steps = (n for n in range(9)); next(steps); open('p', 'w').write('python ')";
        session.expect(Python, start, Wasm, "").await;
        let printed =
            session.shell("git --version; cat p > c; printf 'command ' >> c; ls j; :").await;
        assert!(printed.starts_with("git version"), "{printed}");
        let copy = "const fs = require('fs'); let count = 1;\n\
                    fs.writeFileSync('j', fs.readFileSync('c', 'utf8') + 'js')";
        session.expect(JavaScript, copy, Wasm, "").await;
        let look = "print(next(steps), open('j').read()); open('p', 'w').write('again')";
        session.expect(Python, look, Wasm, "1 python command js\n").await;
        // The VM has cached both the old `p` and the absence of `j`.
        assert_eq!(session.shell("cat p j").await, "againpython command js");
        let look = "console.log(++count, fs.readFileSync('p', 'utf8'))";
        session.expect(JavaScript, look, Wasm, "2 again\n").await;

        session.expect(Python, "import socket; print(next(steps))", Vm, "2\n").await;
        let write = "fs.writeFileSync('j', String(++count))";
        session.expect(JavaScript, write, Wasm, "").await;
        session.expect(Python, "print(open('j').read())", Vm, "3\n").await;
    });
}

fn a_cell_sees_a_package_that_a_command_installed() {
    const BUILD: &str = "\
import zipfile
kept = 6
with zipfile.ZipFile('demo-1-py3-none-any.whl', 'w') as wheel:
    wheel.writestr('demo.py', 'factor = 7')
    wheel.writestr('demo-1.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1')
    wheel.writestr('demo-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true')
    wheel.writestr('demo-1.dist-info/RECORD', '')";
    const IMPORT: &str = "\
try:
    from demo import factor
except ImportError:
    factor = 0
print(kept * factor)";
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.expect(Python, BUILD, Wasm, "").await;
        session.expect(Python, IMPORT, Wasm, "0\n").await;
        session.shell("pip install --no-index demo-1-py3-none-any.whl").await;
        session.expect(JavaScript, "console.log(1)", Wasm, "1\n").await;
        session.expect(Python, IMPORT, Vm, "42\n").await;
    });
}

fn a_cell_and_a_command_share_tmp() {
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        let write = "const fs = require('fs'); fs.writeFileSync('/tmp/log', 'js\\n')";
        session.expect(JavaScript, write, Wasm, "").await;
        let append = "log = open('/tmp/log', 'a', 1); log.write('python\\n')";
        session.expect(Python, append, Wasm, "").await;
        assert_eq!(session.shell("cat /tmp/log; echo command >> /tmp/log").await, "js\npython\n");
        session.expect(Python, "print(log.name)", Wasm, "/tmp/log\n").await;
        session.expect(Python, "log.write('last\\n')", Vm, "").await;

        let all = "js\npython\ncommand\nlast\n";
        let look = "process.stdout.write(fs.readFileSync('/tmp/log', 'utf8'))";
        session.expect(JavaScript, look, Vm, all).await;
        assert_eq!(session.0.files().read_at("/tmp/log", 0).await.unwrap(), all.as_bytes());
    });
}

fn a_cell_sees_a_process_that_a_command_left_writing() {
    const WATCH: &str = "\
import time
before = len(open('log').read())
while len(open('log').read()) < before + 3:
    time.sleep(0.05)
print('grew')";
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.expect(Python, "kept = 1", Wasm, "").await;
        let writer = "until [ -e stop ]; do printf x >> log; sleep 0.1; done; touch stopped";
        session.shell(&format!("touch log; setsid bash -c '{writer}' >/dev/null 2>&1 &")).await;
        session.expect(Python, WATCH, Wasm, "grew\n").await;
        let stop = "import os; open('stop', 'w').close()\n\
                    while not os.path.exists('stopped'): time.sleep(0.05)\n\
                    print(kept, set(open('log').read()))";
        session.expect(Python, stop, Vm, "1 {'x'}\n").await;
    });
}

fn an_abandoned_cell_undoes_nothing_that_a_command_wrote() {
    const WAIT: &str = "\
import importlib, os, time
while not os.path.exists('theirs'):
    time.sleep(0.05)
open('mine', 'a').write('once')
importlib.import_module('subprocess').run(['perl', '-pe1', 'theirs', 'mine'])";
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.shell(":").await;
        session.expect(Python, "kept = 1", Wasm, "").await;
        let waiting = session.run(Python, WAIT);
        session.shell("sleep 1; printf 'kept ' > new; mv new theirs").await;
        assert_eq!(text(&waiting.await.stdout), "kept once");
    });
}

fn a_replay_disturbs_no_running_process() {
    const READ: &str = "\
rows = (line.strip() for line in open('rows'))
open('log', 'a').write(next(rows))";
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.shell("printf 'a\\nb\\n' > rows; echo kept > /tmp/kept").await;
        session.expect(Python, READ, Wasm, "").await;
        let writer =
            "exec 3>> count; n=0; until [ -e stop ]; do echo $((++n)) >&3; sleep 0.05; done";
        session.shell(&format!("setsid bash -c '{writer}' >/dev/null 2>&1 &")).await;

        let climbed = session.run(Python, "import socket; print(next(rows))").await;
        assert_eq!(text(&climbed.stdout), "b\n");
        assert_eq!(climbed.moved.map(|moved| moved.by), Some(Means::Replay));
        let check = "touch stop; sleep 1; seq $(wc -l < count) | cmp - count && cat log /tmp/kept";
        assert_eq!(session.shell(check).await, "akept\n");
    });
}

fn a_pause_and_a_fork_keep_every_context() {
    async fn count(session: &Session, expected: &str) {
        session.expect(Python, "n += 1; print(n)", Wasm, expected).await;
        session.expect(JavaScript, "console.log(++n)", Wasm, expected).await;
        session.expect(Bash, "f", Vm, expected).await;
    }
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        let bash = "n=0; f() { echo $((++n)); }";
        for (language, code) in [(Python, "n = 0"), (JavaScript, "let n = 0"), (Bash, bash)] {
            session.run(language, code).await;
        }
        let fork = Session(session.0.fork(vec![|_: &mut JobSettings| {}]).await.unwrap().remove(0));
        count(&fork, "1\n").await;
        count(&fork, "2\n").await;
        drop(fork);
        count(&session, "1\n").await;

        let folder = tempfile::tempdir().unwrap();
        let data = Data::at(folder.path().join("data")).unwrap();
        session.0.pause(data.claim(Data::SESSION, "all").unwrap(), String::new()).await.unwrap();
        let paused = Paused::open(&data, "all").unwrap();
        let resumed =
            scheduler.resume(paused, job(), Box::pin(tokio::io::empty()), RestoreScope::Whole);
        let session = Session(SessionHandle::new(resumed.await.unwrap()));
        count(&session, "2\n").await;
        session.expect(Python, "import socket; print(n)", Vm, "2\n").await;
    });
}

fn a_server_in_the_vm_sees_what_another_context_writes() {
    const SERVE: &str = "\
import socket, threading
listener = socket.create_server(('127.0.0.1', 8000))
def serve():
    while True:
        with listener.accept()[0] as client:
            client.sendall(open('page', 'rb').read())
threading.Thread(target=serve, daemon=True).start()";
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.expect(Python, SERVE, Vm, "").await;
        for page in ["first", "the second"] {
            let write = format!("require('fs').writeFileSync('page', '{page}')");
            session.run(JavaScript, &write).await;
            let mut served = String::new();
            session.0.connect(8000).await.unwrap().read_to_string(&mut served).await.unwrap();
            assert_eq!(served, page);
        }
    });
}

fn an_idle_thread_in_the_vm_sees_what_wasm_writes() {
    const WATCH: &str = "\
import os, threading, time
def watch():
    while os.stat('page').st_size == 0:
        time.sleep(0.05)
    os.mkdir('seen')
open('page', 'w').close()
threading.Thread(target=watch, daemon=True).start()";
    const WAIT: &str =
        "while (!fs.existsSync('seen')) await new Promise(done => setTimeout(done, 200))";
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.expect(Python, WATCH, Vm, "").await;
        let write = "const fs = require('fs'); fs.writeFileSync('page', 'new')";
        session.expect(JavaScript, write, Wasm, "").await;
        // No command or cell in the VM comes between, which would refresh its cache.
        session.expect(JavaScript, WAIT, Wasm, "").await;
    });
}

fn a_restart_writes_out_open_files_where_commands_see_them() {
    with_scheduler(async |scheduler| {
        for path in ["kept", "/tmp/kept"] {
            let session = Session::open(scheduler);
            let write = format!("file = open('{path}', 'w'); file.write('buffered')");
            session.expect(Python, &write, Wasm, "").await;
            assert_eq!(session.shell(&format!("cat {path}")).await, "");
            session.0.restart().await.unwrap();
            assert_eq!(session.shell(&format!("cat {path}")).await, "buffered");
            session.expect(Python, "print('file' in globals())", Wasm, "False\n").await;
        }
    });
}

fn a_command_respects_a_cells_open_transaction() {
    const BEGIN: &str = "\
import sqlite3
db = sqlite3.connect('a.db')
db.execute('create table t (n)')
db.execute('insert into t values (1)')";
    const WRITE: &str = "python3 -c \"import sqlite3; \
        sqlite3.connect('a.db', timeout=0).execute('insert into t values (2)')\" 2>&1 | tail -1";
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.expect(Python, BEGIN, Wasm, "").await;
        assert_eq!(session.command(WRITE).await, "sqlite3.OperationalError: database is locked\n");
        let commit = "db.commit(); print(db.execute('select * from t').fetchall())";
        session.expect(Python, commit, Vm, "[(1,)]\n").await;
    });
}

fn a_cell_and_a_command_see_each_others_commits() {
    const CONNECT: &str = "\
import sqlite3
db = sqlite3.connect('a.db', isolation_level=None)
db.executescript('pragma journal_mode = wal; create table t (n); insert into t values (1)')";
    const ADD: &str = "db.execute('insert into t select max(n) + 1 from t'); \
        print(db.execute('select sum(n) from t').fetchone()[0])";
    let command = format!(
        "python3 -c \"import sqlite3; db = sqlite3.connect('a.db', isolation_level=None); {ADD}\""
    );
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.expect(Python, CONNECT, Wasm, "").await;
        assert_eq!(session.command(&command).await, "3\n");
        session.expect(Python, ADD, Vm, "6\n").await;
        assert_eq!(session.command(&command).await, "10\n");
    });
}

fn a_cell_that_cannot_end_in_time_costs_no_earlier_variables() {
    with_scheduler(async |scheduler| {
        let session = Session::open(scheduler);
        session.expect(Python, "import subprocess; kept = 1", Wasm, "").await;
        let mut cell =
            Cell::new("subprocess.Popen(['sleep', '999'], start_new_session=True).wait()");
        cell.timeout = Some(Duration::from_secs(1));
        let late = session.0.run(cell, drop).await.into_result().unwrap();
        assert_eq!((late.status, late.restarted), (Status::Timeout, false));
        assert_eq!(text(&session.run(Python, "print(kept)").await.stdout), "1\n");
    });
}
