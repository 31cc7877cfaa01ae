//! A process that is killed while it applies or undoes loses no file.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use fastrand::Rng;
use rung_workspace::{Access, Grants, Journal};

use crate::guest::Guest;
use crate::host::{Exact, exact};

/// With these set, the test is its own victim: the work to do, and the folder to do it in.
const WORK: &str = "RUNG_TEST_WORK";
const HOME: &str = "TMPDIR";
const GROUPS: usize = 12;

fn for_each_group(pattern: &str) -> String {
    (0..GROUPS).map(|number| pattern.replace('#', &format!("{number:02}"))).collect()
}

fn victim(work: &str, home: &Path) {
    let journal = Journal::new(home.join("undo"));
    if work == "undo" {
        println!("ready");
        journal.undo(None, false).unwrap();
    } else {
        let mut grants = Grants::default();
        grants.add_mount(&home.join("granted"), "/workspace", Access::ReadWrite).unwrap();
        let mut guest = Guest::given(&grants);
        let script = "put a# new#; rm b#; mv d# e#; rm f#; mkdir f#; put f#/x x; rm g#/y; rmdir g#; \
            put g# g; rm l#; symlink l# g#; put n# n;";
        guest.run(&(for_each_group(script) + "rm z")).unwrap();
        println!("ready");
        guest.workspace.apply(&journal).unwrap();
    }
    println!("done");
}

/// Runs a victim, and kills it once `wait` returns. Returns whether it had more to do.
fn kill(work: &str, home: &Guest, wait: impl FnOnce(&mut dyn FnMut() -> bool)) -> bool {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "kills::killing_at_any_point_loses_nothing", "--nocapture"]);
    command.env(WORK, work).env(HOME, home.host("")).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.ends_with("ready")));
    wait(&mut || child.try_wait().unwrap().is_none());
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(status.success() || status.signal() == Some(9), "{work}: {status}");
    !lines.any(|line| line == "done")
}

/// Kills a victim at a random point. Most of its time goes into flushing, so every other kill waits
/// for names to begin changing.
fn kill_somewhere(work: &str, home: &Guest, rng: &mut Rng, length: Duration, sign: &str) -> bool {
    let sign = home.host("granted").join(sign);
    let is_aimed = rng.bool();
    let share = rng.f64();
    kill(work, home, |is_alive| {
        while is_aimed && sign.exists() && is_alive() {
            std::thread::sleep(Duration::from_micros(50));
        }
        std::thread::sleep(if is_aimed { Duration::from_millis(3) } else { length }.mul_f64(share));
    })
}

fn length_of(work: &str, home: &Guest) -> Duration {
    let mut length = Duration::ZERO;
    kill(work, home, |is_alive| {
        let start = Instant::now();
        while is_alive() {
            std::thread::sleep(Duration::from_millis(1));
        }
        length = start.elapsed();
    });
    length
}

/// Fails unless each path is whole, in its old or new state. Returns whether the two states are
/// mixed.
fn is_mixed(host: &Path, old: &Exact, new: &Exact) -> bool {
    let mut now = exact(host);
    now.retain(|path, _| !path.file_name().unwrap().as_encoded_bytes().starts_with(b".rung-"));
    // A folder gets its mode last, and each run of the job has times of its own.
    let state =
        |tree: &Exact, path: &PathBuf| tree.get(path).map(|entry| (entry.0 >> 12, entry.1.clone()));
    let mut has_old = false;
    let mut has_new = false;
    for path in now.keys().chain(old.keys()).chain(new.keys()) {
        let [now, old, new] = [&now, old, new].map(|tree| state(tree, path));
        let changes_kind = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.0 != new.0);
        assert!(now == old || now == new || (now.is_none() && changes_kind), "{path:?} is {now:?}");
        has_old = has_old || now != new;
        has_new = has_new || now != old;
    }
    has_old && has_new
}

#[test]
fn killing_at_any_point_loses_nothing() {
    if let Ok(work) = env::var(WORK) {
        return victim(&work, env::var(HOME).unwrap().as_ref());
    }
    let layout = "a#=old# b#=b d#/ d#/s/ d#/s/x=x f#=f g#/ g#/y=y l#->a# ";
    let home = Guest::over(&(for_each_group(layout) + "z=z .env=secret"));
    let host = home.host("granted");
    let journal = home.journal();
    let old = exact(&host);
    let applying = length_of("apply", &home);
    let new = exact(&host);
    let undoing = length_of("undo", &home);
    assert!(new != old && exact(&host) == old);

    let mut rng = Rng::with_seed(5);
    let mut rounds = 0;
    // Kills that left a mixture: of applications, and of undos.
    let mut mixed = [0, 0];
    while rounds < 30 || mixed.iter().any(|count| *count < 5) {
        rounds += 1;
        assert!(rounds < 300, "too few kills landed among the renames: {mixed:?}");
        if kill_somewhere("apply", &home, &mut rng, applying, "z") && is_mixed(&host, &old, &new) {
            mixed[0] += 1;
            assert!(journal.list().unwrap()[0].interrupted);
        }
        for _ in 0..2 {
            if !journal.list().unwrap().is_empty() {
                kill_somewhere("undo", &home, &mut rng, undoing, "n11");
                mixed[1] += usize::from(is_mixed(&host, &old, &new) && !host.join("n11").exists());
            }
        }
        let outcome = journal.undo(None, false);
        assert!(exact(&host) == old, "round {rounds}: {outcome:?}");
        assert_eq!(fs::read_dir(home.host("undo")).unwrap().count(), 1, "only the lock stays");
    }
}

#[test]
fn the_next_application_clears_away_temporary_files_that_no_job_sees() {
    let mut guest = Guest::mounted("d/");
    guest.run("put d/f 1").unwrap();
    let record = guest.host("undo").join(guest.try_apply().unwrap().id.unwrap());
    let plan = fs::read(record.join("plan")).unwrap();
    let token = u32::from_le_bytes(plan[24..28].try_into().unwrap());
    let [own, other] =
        [token, !token].map(|prefix| guest.host(&format!("granted/d/.rung-{prefix:08x}00000001")));
    for path in [&own, &other].iter() {
        fs::write(path, "").unwrap();
    }
    fs::remove_file(record.join("applied")).unwrap();
    guest.pause_for(|_| ());
    assert_eq!(guest.list("d"), ["f"]);
    guest.run("put g 2").unwrap();
    guest.apply();
    assert!(!own.exists() && other.exists());
}
