//! A climb changes nothing.
//!
//! Each script under `tests/fixtures/climbs` runs as a session that climbs to the process tier. A
//! cell's marker has what its result must include, and may have these:
//!
//! | Key | Meaning |
//! |---|---|
//! | `host` | files that the host first writes in the granted folder, or with `null` deletes |
//! | `interrupt` | the cell is interrupted when it begins to climb |
//! | `timeout` | its own, in milliseconds |
//! | `memory` | in the first cell: the session's, in MiB |

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use libtest_mimic::Trial;
use rung_scheduler::{ByteSize, Cell, Event, Job, Scheduler, Script, Session, TierName, Work};
use serde_json::{Map, Value, json};

use crate::copies::with_scheduler;
use crate::rung::{TESTS, assert_includes, text};

/// `RUNG_TEST_SEEDS` sets how many generated programs to try.
const SEEDS: u32 = 4;
/// One in so many of them climbs to a VM.
const VM_SEEDS: u32 = 50;

type Marker = Map<String, Value>;

pub fn trials() -> Vec<Trial> {
    let scripts = fs::read_dir(Path::new(TESTS).join("fixtures/climbs")).unwrap();
    let mut scripts: Vec<_> = scripts.map(|entry| entry.unwrap().path()).collect();
    scripts.sort();
    let of_script = |path: PathBuf| {
        let name = format!("sessions::climbs::{}", path.file_stem().unwrap().display());
        crate::trial(name, move || check(&path))
    };
    let of_seed = |seed| {
        let name = format!("sessions::a_random_climb_changes_nothing::{seed}");
        crate::trial(name, move || a_random_climb_changes_nothing(seed))
    };
    let seeds = std::env::var("RUNG_TEST_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    scripts.into_iter().map(of_script).chain((0..seeds).map(of_seed)).collect()
}

/// A script that is being run, a cell at a time.
struct Notebook {
    session: Session,
    granted: tempfile::TempDir,
}

/// Returns the cells of a script, each with its marker.
fn cells(work: &Work) -> Vec<(Cell, Marker)> {
    let source = text(&work.code().1);
    let markers = source.lines().filter_map(|line| {
        let marker = line.strip_prefix("# %%").or_else(|| line.strip_prefix("// %%"))?;
        Some(if marker.is_empty() { Map::new() } else { serde_json::from_str(marker).unwrap() })
    });
    Cell::split(work).into_iter().zip(markers).collect()
}

impl Notebook {
    fn open(scheduler: &Scheduler, mut job: Job) -> Self {
        let granted = tempfile::tempdir().unwrap();
        job.grants.set_dir(granted.path()).unwrap();
        job.wants_value = true;
        job.policy.timeout = Some(Duration::from_secs(300));
        let input: String = (0..99).map(|number| format!("line {number}\n")).collect();
        let session = scheduler.session(job, Box::pin(std::io::Cursor::new(input))).unwrap();
        Self { session, granted }
    }

    /// Does what the marker asks for, which leaves in it what is expected. Returns the cell's result.
    async fn run(&mut self, mut cell: Cell, marker: &mut Marker) -> Value {
        for (name, contents) in marker.remove("host").iter().flat_map(Value::as_object).flatten() {
            let path = self.granted.path().join(name);
            match contents.as_str() {
                Some(contents) => fs::write(path, contents).unwrap(),
                None => fs::remove_file(path).unwrap(),
            }
        }
        cell.timeout =
            marker.remove("timeout").and_then(|value| value.as_u64()).map(Duration::from_millis);
        let interrupter = marker.remove("interrupt").map(|_| self.session.interrupter());
        let mut events = |event| {
            if let (Event::Climbed(_), Some(interrupter)) = (event, &interrupter) {
                interrupter.interrupt();
            }
        };
        let outcome = self.session.run(&cell, &mut events).await;
        serde_json::to_value(outcome.to_result(ToString::to_string)).unwrap()
    }

    /// Returns the bytes of each file that the session has changed, but for SQLite's journals.
    fn files(&mut self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let workspace = self.session.workspace();
        let paths = workspace.changes().into_iter().map(|change| change.path);
        let paths: Vec<_> = paths.filter(|path| !is_journal(&path.to_string_lossy())).collect();
        paths.into_iter().map(|path| (path.clone(), workspace.contents(&path, u64::MAX))).collect()
    }
}

/// A transaction that is open at a climb begins a new one.
fn is_journal(path: &str) -> bool {
    path.ends_with("-journal")
}

fn check(path: &Path) {
    let script = Script::inline(fs::read(path).unwrap());
    let is_python = path.extension().is_some_and(|extension| extension == "py");
    let work = if is_python { Work::Python(script) } else { Work::JavaScript(script) };
    let mut cells = cells(&work);
    let mut job = Job::new(work);
    job.native = TierName::Process;
    if let Some(memory) = cells[0].1.remove("memory") {
        job.policy.memory = ByteSize::mib(memory.as_u64().unwrap());
    }
    with_scheduler(async |scheduler| {
        let mut notebook = Notebook::open(scheduler, job);
        let mut last = Value::Null;
        for (cell, mut marker) in cells {
            last = notebook.run(cell, &mut marker).await;
            marker.entry("status").or_insert(json!("ok"));
            assert_includes(&last, &marker.into());
        }
        assert_eq!(last["tier"], "process");
    });
}

fn a_random_climb_changes_nothing(seed: u32) {
    let generator = format!("{TESTS}/fixtures/generate_cells.py");
    let output = Command::new("python3").args([generator, seed.to_string()]).output().unwrap();
    let program = text(&output.stdout);
    let work = Work::Python(Script::inline(output.stdout));
    let mut job = Job::new(work.clone());
    job.native = if seed % VM_SEEDS == 1 { TierName::Vm } else { TierName::Process };

    with_scheduler(async |scheduler| {
        scheduler.keep_warm(0);
        let mut climbing = Notebook::open(scheduler, job.clone());
        job.tier = Some(job.native);
        let mut alone = Notebook::open(scheduler, job);
        let mut moves = Vec::new();
        let mut before = climbing.files();
        for (index, (cell, marker)) in cells(&work).into_iter().enumerate() {
            let expected = alone.run(cell.clone(), &mut marker.clone()).await;
            let result = climbing.run(cell, &mut marker.clone()).await;
            let context = format!("cell {index}, {} of\n{program}", result["moved"]);
            assert_eq!(what_is_seen(&result), what_is_seen(&expected), "{context}");
            assert!(index > 0 || result["tier"] == "wasm", "{context}");
            moves.extend(Some(result["moved"].clone()).filter(|moved| !moved.is_null()));

            // What SQLite has drawn differs from run to run, but only a cell may change it.
            let files = climbing.files();
            let expected_files = alone.files();
            assert!(files.keys().eq(expected_files.keys()), "{context}");
            for (path, bytes) in &files {
                let is_written =
                    what_is_seen(&expected)["files"].to_string().contains(path.to_str().unwrap());
                if !path.starts_with("drawn") {
                    assert_eq!(*bytes, expected_files[path], "{path:?} after {context}");
                } else if !is_written {
                    assert_eq!(*bytes, before[path], "{path:?} after {context}");
                }
            }
            before = files;
        }
        assert!(moves.len() == 1 && moves[0]["whole"] == true, "{moves:?} of\n{program}");
        println!("seed {seed} moved by {}", moves[0]["by"]);
    });
}

fn what_is_seen(result: &Value) -> Value {
    let fields = ["status", "exit_code", "stdout", "stderr", "value", "error"];
    let files = result["files"].as_array().unwrap().iter();
    let files: Vec<_> = files.filter(|file| !is_journal(file["path"].as_str().unwrap())).collect();
    json!({"fields": fields.map(|field| &result[field]), "files": files})
}
