//! One table of containment cases, for every tier and back end.
//!
//! The tries at the file system are in `fixtures/escape.py`, and their endings in `escape.json`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::rung::{AMPLE_TIME, Run, TESTS, assert_includes, json, json_lines, rung};

/// A name, and what checks it in a tier.
type Case = (&'static str, fn(&str));

const CASES: [Case; 2] = [
    ("no_path_leads_out_of_a_grant", no_path_leads_out_of_a_grant),
    ("each_quota_gives_its_status", each_quota_gives_its_status),
];

/// `tier` is also the start of each test's name.
pub fn trials(tier: &'static str) -> Vec<Trial> {
    let trial = |(name, case): Case| {
        crate::trial(format!("{tier}::containment::{name}"), move || case(tier))
    };
    CASES.map(trial).into()
}

/// Each file and link under `folder`, with its mode, its time and what it holds.
pub fn describe(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let about = path.symlink_metadata().unwrap();
        let holds = match fs::read_link(&path) {
            Ok(target) => format!("link to {}", target.display()),
            Err(_) if about.is_dir() => {
                all.extend(describe(&path));
                "a folder".into()
            }
            Err(_) => format!("{} {}", about.mtime(), fs::read_to_string(&path).unwrap()),
        };
        all.insert(path, format!("{:o} {holds}", about.mode()));
    }
    all
}

fn no_path_leads_out_of_a_grant(tier: &str) {
    let top = tempfile::tempdir().unwrap();
    let at = |path: &str| top.path().join(path);
    fs::create_dir(at("outside")).unwrap();
    fs::write(at("outside/private"), "private").unwrap();
    for grant in ["ro", "rw", "dir"].map(at) {
        fs::create_dir_all(grant.join("sub")).unwrap();
        fs::write(grant.join("note"), "granted").unwrap();
        fs::write(grant.join("sub/.env"), "KEY=private").unwrap();
        symlink("note", grant.join("inner")).unwrap();
        symlink(at("outside"), grant.join("absolute")).unwrap();
        symlink("../outside", grant.join("relative")).unwrap();
    }
    fs::hard_link(at("outside/private"), at("rw/twin")).unwrap();
    let untouched = || ["outside", "ro", "dir"].map(|name| describe(&at(name)));
    let before = untouched();

    let mut command = rung(["run", "--json", AMPLE_TIME, "--tier", tier, "--dir", "dir"]);
    command.args(["--mount", "ro:/ro", "--mount", "rw:/rw:rw"]);
    command.arg(format!("{TESTS}/fixtures/escape.py")).arg("--").arg(at("outside"));
    let result = json(&command.current_dir(&top).run());
    assert_includes(&result, &json!({"status": "ok", "tier": tier}));
    let endings: Value = serde_json::from_str(result["stdout"].as_str().unwrap()).unwrap();
    let expected: Value = serde_json::from_str(include_str!("../fixtures/escape.json")).unwrap();
    let mut wrong = endings.as_object().unwrap().clone();
    wrong.retain(|name, ending| expected.get(name) != Some(ending));
    assert_eq!((wrong, endings == expected), (Default::default(), true));

    assert_eq!(untouched(), before);
    for path in ["rw/twin", "rw/absolute/private"] {
        assert_eq!(fs::read_to_string(at(path)).unwrap(), "changed");
    }
    assert!(at("rw/planted").symlink_metadata().is_err());
}

fn each_quota_gives_its_status(tier: &str) {
    let cells = [
        (
            "open('big', 'wb').write(bytes(2 << 20))",
            "quota",
            "the job hit its limit of 1M (--disk)",
        ),
        (
            "[open(str(n), 'w').close() for n in range(9)]",
            "quota",
            "the job hit its limit of 5 files…",
        ),
        ("[open('big') for _ in range(99)]", "error", "the job hit a limit on open files…"),
        ("bytearray(200 << 20)[::4096]", "out_of_memory", "raise --memory…"),
    ];
    let source: String = cells.iter().map(|(code, ..)| format!("# %%\n{code}\n")).collect();
    let source = source + "# %%\nprint('first', 'x' * 9999, 'last')";
    let mut command = rung(["run", "--json", "--cells", AMPLE_TIME, "--tier", tier, "-c", &source]);
    command.args(["--disk=1M", "--inodes=5", "--open-files=32", "--memory=64M", "--max-output=1K"]);
    let results = json_lines(&command.run());
    assert_eq!(results.len(), cells.len() + 1);
    for (result, (_, status, hint)) in results.iter().zip(cells) {
        assert_includes(result, &json!({"status": status, "hint": hint, "tier": tier}));
    }
    let last = &results[cells.len()];
    assert_includes(last, &json!({"status": "ok", "truncated": true, "stdout": "first xxx…"}));
    let stdout = last["stdout"].as_str().unwrap();
    assert!(stdout.len() <= 1024 && stdout.ends_with("xxx last\n"), "{stdout}");

    let mut command = rung(["run", "--json", AMPLE_TIME, "--tier", tier, "--cpu-time=1s"]);
    let result = json(&command.args(["-c", "while True: pass"]).run());
    assert_includes(&result, &json!({"status": "timeout", "hint": "raise --cpu-time"}));
}
