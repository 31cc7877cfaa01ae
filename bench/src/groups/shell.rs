//! Commands in wasm, against the host's own bash and tools.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use rung_scheduler::{Doing, Job, Result, Script, TierName, Work};
use serde_json::json;

use crate::figure::{Figure, MS, Table};
use crate::harness::Harness;
use crate::runner::Runner;
use crate::subject::Subject;

/// The name of the subject that is the host's bash, with no sandbox.
pub const BASH: &str = "bash -c";
/// The name of the subject that is a running server.
pub const SERVER: &str = "wasm, over HTTP";

const ONE_LINERS: &str = include_str!("../jobs/shell/one_liners.sh");
const FILES: [(&str, &str); 3] = [
    ("app.py", include_str!("../jobs/shell/app.txt")),
    ("notes.txt", include_str!("../jobs/shell/notes.txt")),
    ("sales.csv", include_str!("../jobs/shell/sales.csv")),
];
const SEARCH: &str = "grep -rn needle . | sort";
/// The tree that is searched, and how many of its files there are for each that has a match.
const FOLDERS: usize = 50;
const FILES_PER_FOLDER: usize = 100;
const FILES_PER_MATCH: usize = 500;

pub async fn measure(harness: &Harness<'_>) -> Result<Vec<Table>> {
    Ok(vec![one_liners(harness).await?, search(harness).await?])
}

fn lines() -> impl Iterator<Item = &'static str> {
    ONE_LINERS.lines().filter(|line| !line.starts_with('#'))
}

/// Each sample of a row is the median of one line.
async fn one_liners(harness: &Harness<'_>) -> Result<Table> {
    let folder = harness.scratch.path().join("one-liners");
    fs::create_dir(&folder).doing("make the benchmark's files")?;
    for (name, content) in FILES {
        fs::write(folder.join(name), content).doing("make the benchmark's files")?;
    }
    let files = FILES.map(|(name, content)| json!({"name": name, "content": content}));
    let server = Rc::new(harness.server().await?);
    let mut pairs = Vec::new();
    for line in lines() {
        let request = json!({"lang": "bash", "code": line, "files": files}).to_string();
        let served = harness.has(TierName::Wasm).map(|()| Runner::Server(server.clone(), request));
        pairs.push(pair(line, &folder, Subject::new(SERVER, served))?.map(|it| it.per_turn(10)));
    }
    let subjects = pairs.iter_mut().flatten().collect();
    harness.take_turns("shell", harness.fewer_rounds(), subjects).await;
    let pairs: Vec<_> = pairs.into_iter().map(|pair| pair.map(Subject::finish)).collect();
    let rows = [0, 1].map(|side| medians(pairs.iter().map(|pair| &pair[side]).collect()));
    let title = format!("The median of {} everyday one-liners", pairs.len());
    Ok(Table::ranked("shell", &title, MS, rows.into()))
}

/// Returns a subject's figure over all lines. It is missing unless every line ran.
fn medians(of_each_line: Vec<&Figure>) -> Figure {
    match of_each_line.iter().zip(lines()).find(|(figure, _)| figure.summary.is_none()) {
        Some((&figure, line)) => {
            let missing = figure.missing.as_ref().map(|why| format!("`{line}`: {why}"));
            Figure { missing, ..figure.clone() }
        }
        None => of_each_line[0].with(of_each_line.iter().filter_map(|it| it.median()).collect()),
    }
}

async fn search(harness: &Harness<'_>) -> Result<Table> {
    let top = harness.scratch.path().join("tree");
    let text = FILES[0].1.repeat(5);
    for number in 0..FOLDERS * FILES_PER_FOLDER {
        let folder = top.join(format!("package{}", number / FILES_PER_FOLDER));
        let end = if number % FILES_PER_MATCH == 0 { "# needle\n" } else { "" };
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(format!("module{number}.py")), text.clone() + end))
            .doing("make the benchmark's files")?;
    }
    let mut job = Job::new(Work::Bash(Script::inline(SEARCH)));
    job.grants.set_dir(&top)?;
    let mut subjects =
        pair(SEARCH, &top, Subject::new("wasm", harness.fresh(job, TierName::Wasm)))?;
    harness.take_turns("shell-search", harness.plan.rounds, subjects.iter_mut().collect()).await;
    let rows = subjects.map(Subject::finish);
    Ok(Table::ranked("shell-search", "grep -r over 5,000 files", MS, rows.into()))
}

/// Returns the subject that runs `line` in the host's bash, and `own`, which must print the same.
fn pair(line: &str, folder: &Path, own: Subject) -> Result<[Subject; 2]> {
    let mut bash = Command::new("bash");
    bash.args(["-c", line]).current_dir(folder);
    bash.env_clear().env("PATH", "/usr/bin:/bin").env("LANG", "C.UTF-8");
    let answer = bash.output().doing("run the host's bash")?.stdout;
    let native = Subject::new(BASH, Ok(Runner::process(bash)));
    Ok([native, own].map(|subject| subject.printing(answer.clone())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn there_are_30_one_liners() {
        assert_eq!(super::lines().count(), 30);
    }
}
