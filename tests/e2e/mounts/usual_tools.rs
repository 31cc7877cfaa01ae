//! What code assumes of any Linux: FIFOs and sockets, `/mnt/data`, `sudo`, and scripts of any length.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Output;

use libtest_mimic::Trial;
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::json;

use super::live::Client;
use crate::rung::{AMPLE_TIME, Run, TESTS, assert_includes, assert_says, json, rung, text};

/// Well over Linux's limit on one argument.
const LONG: usize = 300_000;

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("mounts::usual_tools::":
        a_context_in_wasm_lists_a_fifo_and_climbs_to_touch_it,
        files_that_were_open_in_wasm_free_their_quota,
    );
    trials.extend(trials_on("process"));
    trials.extend(["process", "gvisor"].map(|tier| {
        let name = format!("{tier}::mounts::usual_tools::mnt_data_is_writable_and_sudo_is_refused");
        crate::trial(name, move || mnt_data_is_writable_and_sudo_is_refused(tier))
    }));
    trials.push(crate::trial(
        "gvisor::mounts::usual_tools::a_long_script_runs_as_a_short_one",
        || a_long_script_runs_as_a_short_one("gvisor"),
    ));
    trials
}

pub fn vm_trials() -> Vec<Trial> {
    let mut trials = crate::trials!("vm::mounts::usual_tools::":
        sudo_gives_a_root_that_stays_under_the_limits,
        a_listening_socket_outlasts_a_pause,
    );
    trials.extend(trials_on("vm"));
    trials
}

fn trials_on(tier: &'static str) -> [Trial; 2] {
    let trial = |name: &str, test: fn(&str)| {
        crate::trial(format!("{tier}::mounts::usual_tools::{name}"), move || test(tier))
    };
    [
        trial("fifos_and_sockets_work_and_stay_inside", fifos_and_sockets_work_and_stay_inside),
        trial("a_long_script_runs_as_a_short_one", a_long_script_runs_as_a_short_one),
    ]
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn fifos_and_sockets_work_and_stay_inside(tier: &str) {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("data")).unwrap();
    mkfifoat(CWD, at("data/host.fifo"), Mode::RWXU).unwrap();
    let _listener = UnixListener::bind(at("data/host.sock")).unwrap();
    let script = format!("{TESTS}/e2e/mounts/special_files.sh");
    let mut command = rung(["run", AMPLE_TIME, "--tier", tier, "--mount=data:/data:rw"]);
    let output = command.args(["--out=out", &script]).current_dir(&folder).run();
    assert_says(&output, 0, &[]);
    let expected = "through\nfifo 640 0\nconnected\n./moved\n./moved.sock\nfifo 0\nunlinked\n";
    assert_eq!(text(&output.stdout), expected.repeat(2));
    assert_eq!(names_in(&at("out")), ["file"]);
    assert_eq!(names_in(&at("data")), ["file", "host.fifo", "host.sock"]);
}

fn a_context_in_wasm_lists_a_fifo_and_climbs_to_touch_it() {
    let code = "import os; os.mkfifo('pipe'); print(os.listdir())";
    let made = json(&rung(["run", AMPLE_TIME, "--native=process", "--json", "-c", code]).run());
    assert_includes(&made, &json!({"tier": "process", "stdout": "['pipe']\n"}));

    let mut session = Client::start(&["--native=process"]);
    session.expect("run_code", "import os, pathlib; print('ready')", "ready");
    session.expect("run_command", "mkfifo pipe && echo made", "made");
    session.expect("run_code", "print(os.listdir())", "['pipe']");
    session.expect("read_file", "pipe", "not a regular file");
    session.expect("run_code", "print([entry.is_file() for entry in os.scandir()])", "[False]");
    session.expect("run_code", "print(pathlib.Path('pipe').is_fifo())", "True");
    session.finish();
}

fn a_listening_socket_outlasts_a_pause() {
    let name = format!("socket{}", std::process::id());
    let run = |options: &[&str], code: &str| {
        let output = rung(["run", AMPLE_TIME, "--session", &name, "-c", code]).args(options).run();
        assert_says(&output, 0, &[]);
        text(&output.stdout)
    };
    let start = "import os, socket\n\
        server = socket.socket(socket.AF_UNIX); server.bind('s'); server.listen()\n\
        os.mkfifo('p'); pipe = os.open('p', os.O_RDWR)\n\
        open('/mnt/data/note', 'w').write('noted'); None";
    run(&["--tier=vm"], start);
    let resume = "client = socket.socket(socket.AF_UNIX); client.connect('s'); client.send(b'socket')\n\
        with open('p', 'w') as writer: writer.write('fifo')\n\
        print(server.accept()[0].recv(9), os.read(pipe, 9), open('/mnt/data/note').read())";
    assert_eq!(run(&[], resume), "b'socket' b'fifo' noted\n");
}

fn files_that_were_open_in_wasm_free_their_quota() {
    let mut session = Client::start(&["--native=process", "--disk=16M"]);
    let fill = "import os; file = open('big', 'wb'); file.write(b'x' * 10_000_000); file.flush()\n\
        print('full', flush=True)";
    let free = "rm big && head -c 10000000 /dev/urandom >big && rm big && echo freed";
    session.expect("run_command", "perl -e 1; echo started", "started");
    session.expect("run_code", &format!("{fill}; os._exit(0)"), "full");
    session.expect("run_command", free, "freed");
    session.expect("run_code", fill, "full");
    session.expect("run_code", "os.system('perl -e 1'); file.close(); print('closed')", "closed");
    session.expect("run_command", free, "freed");
    session.finish();
}

fn mnt_data_is_writable_and_sudo_is_refused(tier: &str) {
    let mut session = Client::start(&["--native", tier]);
    session.expect("run_code", "print(open('/mnt/data/note', 'w').write('noted'))", "5");
    session.expect("run_code", "print(open('/mnt/data/note').read())", "noted");
    session.expect("run_command", "cat /mnt/data/note", "noted");
    session.expect("run_command", "sudo id", "this sandbox has no root");
    session.finish();
}

fn sudo_gives_a_root_that_stays_under_the_limits() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("data")).unwrap();
    let script = format!("{TESTS}/e2e/mounts/sudo.sh");
    let mut command = rung(["run", AMPLE_TIME, "--tier=vm", "--mount=data:/data", "--audit=log"]);
    let output = command.arg(script).current_dir(&folder).run();
    assert_says(&output, 0, &[]);
    let expected =
        "root\nroot\nhttp://127.0.0.1:3141\nnobody\nsame cgroup\nno helper\nagent goes on\n";
    assert_eq!(text(&output.stdout), expected, "{}", text(&output.stderr));
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.contains("/usr/bin/touch"), "{log}");
}

/// Runs `code` from standard input, after a comment of `length` bytes.
fn run_padded(tier: &str, language: &str, code: &str, length: usize) -> Output {
    let comment = if language == "bash" { "#" } else { "//" };
    let source = tempfile::NamedTempFile::new().unwrap();
    fs::write(&source, format!("{comment}{}\n{code}", "x".repeat(length))).unwrap();
    let mut command = rung(["run", AMPLE_TIME, "--json", "--tier", tier, "--lang", language]);
    command.args(["-", "--", "one"]).stdin(source.reopen().unwrap()).run()
}

fn a_long_script_runs_as_a_short_one(tier: &str) {
    let shell = "echo $0 $1 $- ${LD_PRELOAD-none}; set -x; absent\nif";
    let module = "console.log(await process.argv[1], process.env.LD_PRELOAD)\nnull.field";
    let mut cases =
        vec![("bash", shell, "bash one hBc none\n", "bash: line 2: absent: command not found")];
    // node takes long to start in a VM, and is given its script as bash is.
    if tier != "vm" {
        cases.push(("js", module, "one undefined\n", "[eval1]:3"));
    }
    for (language, code, stdout, complaint) in cases {
        let [short, long] = [1, LONG].map(|length| json(&run_padded(tier, language, code, length)));
        assert_eq!(long["stdout"], stdout, "{long}");
        assert!(long["stderr"].as_str().unwrap().contains(complaint), "{long}");
        for field in ["status", "exit_code", "stdout", "stderr"] {
            assert_eq!(long[field], short[field], "{language}: {field}");
        }
    }
    if tier == "process" {
        let in_wasm = json(&run_padded("wasm", "js", "console.log(6 * 7)", LONG));
        assert_includes(&in_wasm, &json!({"status": "ok", "stdout": "42\n"}));
        let mut session = Client::start(&["--native=process"]);
        session.expect("run_command", &format!("#{}\necho $LINENO!", "x".repeat(LONG)), "2!");
        session.finish();
    }
}
