//! Runs modules of CPython's own test suite through `rung`, and compares the tiers.
//!
//! Each module runs three times: whole under `--tier vm`, whole under `--tier auto`, and a case at a
//! time in a session that is pinned to wasm. There a case that needs to climb is undone, so each is
//! routed by itself.

mod tally;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{fs, io, thread};

use serde_json::Value;

pub use self::tally::Tally;

/// The modules that the documented figures are for, one a line.
pub const MODULES: &str = include_str!("../../conformance/modules.txt");
const DRIVER: &str = include_str!("../../conformance/driver.py");

/// What became of a case.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Verdict {
    Passed,
    /// The test failed or was skipped, for this reason.
    Other(String),
    /// The test needs the VM, for this reason.
    Climbed(String),
}

type Verdicts = BTreeMap<String, Verdict>;

/// Where things are.
pub struct Conformance {
    /// The `rung` program.
    pub rung: PathBuf,
    /// The folder that holds CPython's `test` package.
    pub suite: PathBuf,
    /// Keeps each run's output. One that is there already is not run again.
    pub records: PathBuf,
}

impl Conformance {
    /// Runs `modules` on every processor, and tells `done` of each.
    pub fn run(&self, modules: &[&str], done: impl Fn(&str, &Tally) + Sync) -> io::Result<Tally> {
        fs::create_dir_all(&self.records)?;
        fs::write(self.records.join("driver.py"), DRIVER)?;
        let queue = Mutex::new(modules.iter());
        let total = Mutex::new(Tally::default());
        let work = || -> io::Result<()> {
            while let Some(module) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                let tally = self.module(module)?;
                done(module, &tally);
                total.lock().map_err(|_| io::Error::other("a thread failed"))?.add(tally);
            }
            Ok(())
        };
        thread::scope(|scope| {
            let count = thread::available_parallelism().map_or(1, usize::from);
            let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
            threads.into_iter().try_for_each(|thread| {
                thread.join().map_err(|_| io::Error::other("a thread failed"))?
            })
        })?;
        total.into_inner().map_err(|_| io::Error::other("a thread failed"))
    }

    fn module(&self, module: &str) -> io::Result<Tally> {
        let driver = self.records.join("driver.py");
        let whole = |tier| {
            let results =
                self.rung(&format!("{module}.{tier}"), &["--tier", tier], &driver, module)?;
            let result = results.into_iter().next().unwrap_or_default();
            io::Result::Ok((verdicts(&result), result["tier"] == "wasm"))
        };
        let (vm, _) = whole("vm")?;
        let (auto, stayed) = whole("auto")?;
        let passed = vm.into_iter().filter(|(_, verdict)| *verdict == Verdict::Passed);
        let cases: Vec<_> = passed.map(|(case, _)| case).collect();
        Ok(Tally::of(module, &cases, &auto, stayed, &self.case_by_case(module, &cases)?))
    }

    fn case_by_case(&self, module: &str, cases: &[String]) -> io::Result<Verdicts> {
        let cells =
            cases.iter().map(|case| format!("# %%\ndriver.run({})\n", Value::from(&**case)));
        let script = self.records.join(format!("{module}_cases.py"));
        fs::write(
            &script,
            format!("import driver\ndriver.load({module:?})\n{}", cells.collect::<String>()),
        )?;
        let driver = self.records.join("driver.py");
        let options = ["--tier", "wasm", "--cells", "--file", &driver.to_string_lossy()];
        let results = self.rung(&format!("{module}.cases"), &options, &script, module)?;
        let climbed = |result: &Value| {
            let reason = result["error"]["message"].as_str()?.split(", and the job").next()?;
            (result["status"] == "unsupported").then(|| Verdict::Climbed(reason.into()))
        };
        let on_loading = results.first().and_then(climbed);
        let judge = |(case, result): (&String, &Value)| {
            let own = on_loading.clone().or_else(|| climbed(result));
            let own = own.or_else(|| verdicts(result).remove(case));
            (case.clone(), own.unwrap_or_else(|| Verdict::Other(result["error"].to_string())))
        };
        Ok(cases.iter().zip(results.iter().skip(1)).map(judge).collect())
    }

    /// The JSON lines of one `rung run`.
    fn rung(
        &self,
        name: &str,
        options: &[&str],
        script: &Path,
        module: &str,
    ) -> io::Result<Vec<Value>> {
        let record = self.records.join(format!("{name}.jsonl"));
        if !record.exists() {
            let mut command = Command::new(&self.rung);
            command.args(["run", "--json", "--timeout", "20m", "--memory", "1G", "--mount"]);
            command.arg(format!("{}:/suite", self.suite.display())).args(options).arg(script);
            let output = command.args(["--", module]).stderr(Stdio::inherit()).output()?;
            fs::write(&record, output.stdout)?;
        }
        fs::read_to_string(record)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }
}

/// What the driver printed.
fn verdicts(result: &Value) -> Verdicts {
    let lines = result["stdout"].as_str().unwrap_or_default().lines();
    let parse = |line: &str| {
        let (case, rest) = line.strip_prefix("@case ")?.split_once(' ')?;
        let verdict =
            if rest.starts_with("pass") { Verdict::Passed } else { Verdict::Other(rest.into()) };
        Some((case.into(), verdict))
    };
    lines.filter_map(parse).collect()
}
