//! Runs each file of `tests/shell/cases` under `auto` and in Linux, and compares the two.

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;

use crate::rung::{BINARY, TESTS, text};

pub fn trials() -> Vec<Trial> {
    let files = fs::read_dir(format!("{TESTS}/shell/cases")).unwrap();
    let trial = |path: std::path::PathBuf| {
        let name = format!("shell_cases::{}", path.file_stem().unwrap().display());
        crate::trial(name, move || compare(&path))
    };
    files.map(|entry| trial(entry.unwrap().path())).collect()
}

fn compare(cases: &Path) {
    let mut compare = Command::new("python3");
    compare.arg("-B").arg(format!("{TESTS}/shell/compare.py")).arg(BINARY).arg(cases);
    let output = compare.output().unwrap();
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
}
