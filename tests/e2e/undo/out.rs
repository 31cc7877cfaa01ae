//! `--out`: undoing it, what a failed job leaves there, and the word on files that go nowhere.

use std::fs;
use std::os::unix::fs::symlink;

use libtest_mimic::Trial;
use serde_json::json;

use super::Host;
use crate::rung::{Run, assert_includes, assert_says, json, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("undo::out::":
        saving_can_be_undone,
        a_failed_job_replaces_no_file,
        the_prompt_withholds_only_what_a_failed_cell_wrote,
        a_named_session_withholds_a_file_until_it_is_written_again,
        a_later_command_names_what_a_failed_cell_left,
        one_path_that_cannot_be_saved_stops_no_other,
        files_are_saved_without_a_journal,
        discarded_files_are_named,
    )
}

impl Host {
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.mounted().join(path)).unwrap()
    }

    /// The one folder of files that were set aside, which is then removed.
    fn take_aside(&self, name: &str) -> (String, String) {
        let mut folders = fs::read_dir(self.0.path().join("data/undo/aside")).unwrap();
        let folder = folders.next().unwrap().unwrap().path();
        let contents = fs::read_to_string(folder.join(name)).unwrap();
        fs::remove_dir_all(&folder).unwrap();
        (folder.file_name().unwrap().display().to_string(), contents)
    }
}

fn saving_can_be_undone() {
    let host = Host::new();
    let old = host.tree();
    // The umask takes bits from this mode, and the record must know.
    let code = "import os; os.makedirs('a/b/empty'); os.symlink('last', 'link')\n\
                for path in 'last', 'a/b/new': open(path, 'w').write('new'); os.chmod(path, 0o777)";
    let result = json(&host.rung(&["run", "--json", "--out=mounted", "-c", code]).run());
    assert_eq!(["last", "a/b/new", "link"].map(|path| host.read(path)), ["new"; 3]);
    assert!(host.mounted().join("a/b/empty").is_dir());
    let undo = ["undo", result["undo"].as_str().unwrap()];
    assert_says(&host.rung(&undo).run(), 0, &["undid 3 changes"]);
    assert!(host.tree() == old);
}

fn a_failed_job_replaces_no_file() {
    let host = Host::new();
    for (option, end, status) in [
        ("--tier=wasm", "1 / 0", 1),
        ("--timeout=2s", "while True: pass", 124),
        ("--tier=process", "import os; os.abort()", 134),
        ("--cells", "# %%\n1 / 0", 1),
    ] {
        let code = format!("for path in 'last', 'new': open(path, 'w').write('half')\n{end}");
        let output = host.rung(&["run", option, "--out=mounted", "-c", &code]).run();
        let (folder, aside) = host.take_aside("last");
        assert_says(&output, status, &["keeps the old \"last\";", &folder]);
        assert_eq!([host.read("last"), host.read("new"), aside], ["last", "half", "half"]);
    }
}

fn the_prompt_withholds_only_what_a_failed_cell_wrote() {
    let host = Host::new();
    let typed =
        b"open('last', 'w').write('half'); 1 / 0\nopen('.env', 'w').write('whole')\n1 / 0\n";
    let output = host.rung(&["repl", "--out=mounted"]).run_with_input(typed);
    assert_says(&output, 0, &["keeps the old \"last\";"]);
    assert_eq!([host.read("last"), host.read(".env")], ["last", "whole"]);
}

fn a_named_session_withholds_a_file_until_it_is_written_again() {
    let host = Host::new();
    for (code, status, saved) in [
        ("open('last', 'w').write('half'); 1 / 0", 1, "last"),
        ("print(1)", 0, "last"),
        ("open('last', 'w').write('whole')", 0, "whole"),
    ] {
        let output = host.rung(&["run", "--session=s", "--out=mounted", "-c", code]).run();
        assert_says(&output, status, &[]);
        assert_eq!(host.read("last"), saved);
    }
}

fn a_later_command_names_what_a_failed_cell_left() {
    let host = Host::new();
    let run =
        |out: &str, code: &str| host.rung(&["run", "--session=s", "--out", out, "-c", code]).run();
    assert_says(&run("mounted", "open('r', 'w').write('good')"), 0, &[]);
    assert_says(&run("mounted", "open('r', 'w').write('ha'); 1 / 0"), 1, &["keeps the old \"r\""]);
    for out in ["other", "mounted"] {
        let output = run(out, "open('b', 'w').write('b')");
        assert_says(&output, 0, &["did not save \"r\"", "an earlier cell, which failed"]);
        assert!(!text(&output.stderr).contains("did not end well"));
    }
    let other = host.0.path().join("other");
    assert!(other.join("b").exists() && !other.join("r").exists());
    assert_eq!(host.read("r"), "good");
    assert_eq!(fs::read_dir(host.0.path().join("data/undo/aside")).unwrap().count(), 1);

    assert_eq!(text(&run("other", "import os; os.utime('r')").stderr), "");
    assert_eq!(fs::read_to_string(other.join("r")).unwrap(), "ha");
}

fn one_path_that_cannot_be_saved_stops_no_other() {
    let host = Host::new();
    symlink("mounted", host.0.path().join("away")).unwrap();
    assert_says(&host.rung(&["run", "--out=.", "-c", "open('first', 'w')"]).run(), 0, &[]);
    let old = host.tree();
    for (path, why) in [
        ("away/last", "a symbolic link stands where a folder is needed"),
        ("first/below", "a file stands where a folder is needed"),
        ("mounted", "a folder or a special file has its name"),
        ("data/undo/ffffffffffff/plan", "rung keeps its undo records there"),
    ] {
        let code = format!(
            "from pathlib import Path\npath = Path({path:?})\n\
             path.parent.mkdir(parents=True, exist_ok=True)\npath.touch()\nPath('other').write_text({path:?})"
        );
        assert_says(&host.rung(&["run", "--out=.", "-c", &code]).run(), 125, &[why]);
        assert_eq!(fs::read_to_string(host.0.path().join("other")).unwrap(), path);
    }
    assert!(host.tree() == old && !host.0.path().join("data/undo/ffffffffffff").exists());
}

fn files_are_saved_without_a_journal() {
    let host = Host::new();
    let mut command = host.rung(&["run", "--out=mounted", "-c", "open('last', 'w').write('new')"]);
    assert_says(&command.env("RUNG_DATA", "/dev/null/data").run(), 0, &["cannot be undone"]);
    assert_eq!(host.read("last"), "new");
}

fn discarded_files_are_named() {
    let host = Host::new();
    let said = |options: &[&str], code: &str| {
        let output = host.rung(&["run", "-c", code]).args(options).run();
        assert_says(&output, 0, &[]);
        text(&output.stderr)
    };
    let write = "open('last', 'w').write('new')";
    let notice = "discarded \"last\", which the job wrote; --out DIR keeps it";
    for options in [&[][..], &["--dir=mounted"], &["--cells"], &["--mount=mounted:/m:rw"]] {
        assert_eq!(said(options, write), format!("rung: {notice}\n"));
    }
    let result = json(&host.rung(&["run", "--json", "-c", write]).run());
    assert_includes(&result, &json!({"status": "ok", "warnings": [notice]}));

    for option in ["--out=out", "--session=s", "--diff=patch", "--mount=mounted:/workspace:rw"] {
        assert_eq!(said(&[option], write), "", "{option}");
    }
    let scratch =
        "import os; os.mkdir('__pycache__'); open('__pycache__/a', 'w'); open('/tmp/a', 'w')";
    assert_eq!(said(&[], scratch), "");
}
