//! `idle-vm RUNG`: the private memory of a restored VM that has run one cell, with the real guest and the
//! real, jailed monitor. It is measured on back end `emulated` here, and on `kvm` in the lab.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use rung_image::Image;
use rung_store::Store;
use rung_tests::lab::{self, Lab};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<ExitCode> {
    let rung = fs::canonicalize(env::args_os().nth(1).ok_or("usage: idle-vm RUNG")?)?;
    measure(&rung)?;
    if lab::inside() {
        return Ok(ExitCode::SUCCESS);
    }
    let program = env::current_exe()?;
    let image = Image::find(&Store::from_env()?)?;
    let image = image.ok_or("that rung is another build, with another guest")?;
    let files = [image.kernel(), image.initramfs(), image.root()];
    let lab = files.into_iter().filter_map(Path::parent).fold(Lab::new()?, Lab::cached);
    let lab = lab.program(&program).program(&rung);
    let output = lab.run([&program, &rung], Duration::from_secs(900))?;
    print!("{}", output.text);
    Ok(output.status.into())
}

fn measure(rung: &Path) -> Result<()> {
    let mut command = Command::new(rung);
    command.args(["repl", "--json", "--tier", "vm"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    // Only in the lab does anything open KVM.
    let mut child = command.env("RUNG_EMULATE", if lab::inside() { "0" } else { "1" }).spawn()?;
    child.stdin.as_ref().ok_or("rung has no input")?.write_all(b"print(1)\n")?;
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().ok_or("rung has no output")?).read_line(&mut line)?;
    let result: serde_json::Value = serde_json::from_str(&line)?;
    if result["stdout"] != "1\n" {
        return Err(format!("the cell failed: {line}").into());
    }
    thread::sleep(Duration::from_secs(2));

    // The jail makes a child's memory map unreadable, but not its totals.
    let parent = format!("PPid:\t{}\n", child.id());
    let all = fs::read_dir("/proc")?
        .flatten()
        .flat_map(|entry| fs::read_to_string(entry.path().join("status")));
    let [status] = &all.filter(|status| status.contains(&parent)).collect::<Vec<_>>()[..] else {
        return Err("rung does not have exactly one child".into());
    };
    let private = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    let kib: f64 = private.ok_or("the kernel does not tell RssAnon")?.trim().parse()?;
    println!("{}: {:.1} MiB", result["backend"].as_str().unwrap_or_default(), kib / 1024.0);
    child.wait()?;
    Ok(())
}
