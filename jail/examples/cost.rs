//! Measures what the jail adds to a child's life: `cargo run -p rung-jail --example cost`.

use std::env;
use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use rung_jail::Profile;

const RUNS: usize = 201;

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(role) = env::args().nth(1) {
        return child(&role);
    }
    println!("{:10}{:>12}{:>12}{:>12}{:>12}", "median", "command", "enter", "exit", "whole life");
    for role in ["unjailed", "worker", "monitor", "emulator"] {
        let mut runs = (0..RUNS).map(|_| run(role)).collect::<Result<Vec<_>, _>>()?;
        print!("{role:10}");
        for column in 0..4 {
            runs.sort_by_key(|times| times[column]);
            print!("{:>9} µs", runs[RUNS / 2][column].as_micros());
        }
        println!();
    }
    Ok(())
}

fn run(role: &str) -> Result<[Duration; 4], Box<dyn Error>> {
    let (mut reader, writer) = io::pipe()?;
    let start = Instant::now();
    let mut command = rung_jail::command("/proc/self/exe", vec![writer.into()])?;
    let prepared = start.elapsed();
    let mut child = command.arg(role).spawn()?;
    drop(command);
    let mut seconds = [0; 8];
    reader.read_exact(&mut seconds)?;
    let answered = Instant::now();
    child.wait()?;
    let entered = Duration::from_secs_f64(f64::from_ne_bytes(seconds));
    Ok([prepared, entered, answered.elapsed(), start.elapsed()])
}

fn child(role: &str) -> Result<(), Box<dyn Error>> {
    let [pipe] = rung_jail::inherit()?;
    let start = Instant::now();
    match role {
        "worker" => rung_jail::enter(&Profile::worker())?,
        "monitor" => rung_jail::enter(&Profile::monitor(&[]))?,
        "emulator" => rung_jail::enter(&Profile::emulator("/proc/self/exe", [""; 0]))?,
        _ => Vec::new(),
    };
    Ok(File::from(pipe).write_all(&start.elapsed().as_secs_f64().to_ne_bytes())?)
}
