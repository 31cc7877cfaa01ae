//! Standard input: a job gets what it reads, and leaves the rest to the next program.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use libtest_mimic::Trial;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::rung::{AMPLE_TIME, Run, assert_says, rung, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("command_line::input::":
        unread_input_stays_in_a_pipe_a_socket_or_a_file,
        unread_input_stays_in_every_tier,
        much_input_arrives_whole,
        a_terminal_is_read_only_for_a_job_that_waits_for_it,
    )
}

const LINES: &str = "1\n2\n3\n4\n";

/// An input that holds [`LINES`], and then ends.
fn filled(kind: &str) -> File {
    let reader: OwnedFd = match kind {
        "pipe" => {
            let (reader, mut writer) = io::pipe().unwrap();
            writer.write_all(LINES.as_bytes()).unwrap();
            reader.into()
        }
        "socket" => {
            let (reader, mut writer) = UnixStream::pair().unwrap();
            writer.write_all(LINES.as_bytes()).unwrap();
            reader.into()
        }
        _ => {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(LINES.as_bytes()).unwrap();
            file.rewind().unwrap();
            file.into()
        }
    };
    reader.into()
}

/// What a command prints, with `input` as its own.
fn printed(input: &File, arguments: &[&str]) -> String {
    let mut command = rung([arguments[0], AMPLE_TIME]);
    let output = command.args(&arguments[1..]).stdin(input.try_clone().unwrap()).run();
    assert_says(&output, 0, &[]);
    text(&output.stdout)
}

fn unread_input_stays_in_a_pipe_a_socket_or_a_file() {
    for kind in ["pipe", "socket", "file"] {
        let input = filled(kind);
        assert_eq!(printed(&input, &["exec", "--tier=process", "echo", "none"]), "none\n");
        let read_line = ["exec", "--tier=process", "sh", "-c", "read n; echo $n"];
        assert_eq!(printed(&input, &read_line), "1\n", "{kind}");
        let read_two = ["run", "--tier=wasm", "-c", "import os; os.write(1, os.read(0, 2))"];
        assert_eq!(printed(&input, &read_two), "2\n", "{kind}");
        assert_eq!(io::read_to_string(input).unwrap(), "3\n4\n", "{kind}");
    }
}

fn unread_input_stays_in_every_tier() {
    let input = filled("pipe");
    for native in ["--native=vm", "--native=gvisor"] {
        assert_eq!(printed(&input, &["run", native, "-c", "import socket; print(0)"]), "0\n");
    }
    let cells = "import socket\n# %%\nprint(0)";
    assert_eq!(printed(&input, &["run", "--native=process", "--cells", "-c", cells]), "0\n");
    let climbs = "import os; os.write(1, os.read(0, 2)); os.system('perl -e 1; head -c 2')";
    assert_eq!(printed(&input, &["run", "--native=process", "-c", climbs]), "1\n2\n");
    assert_eq!(io::read_to_string(input).unwrap(), "3\n4\n");
}

fn much_input_arrives_whole() {
    let input: Vec<u8> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
    let output = rung(["exec", AMPLE_TIME, "--tier=process", "cat"]).run_with_input(&input);
    assert!(output.stdout == input, "{} bytes", output.stdout.len());
}

fn a_terminal_is_read_only_for_a_job_that_waits_for_it() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut keyboard = File::from(openpt(flags).unwrap());
    unlockpt(&keyboard).unwrap();
    let mut terminal = File::from(ioctl_tiocgptpeer(&keyboard, flags).unwrap());
    keyboard.write_all(b"1\n2\n3\n4\n5\nnext command\n").unwrap();

    assert_eq!(printed(&terminal, &["exec", "--tier=process", "sleep", "0.2"]), "");
    let waits = ["run", "--tier=process", "-c", include_str!("wait_for_input.py")];
    assert_eq!(printed(&terminal, &waits), "1\n2\n3\n4\n5\n");
    keyboard.write_all(b"too late\n").unwrap();
    let mut line = [0; 64];
    let length = terminal.read(&mut line).unwrap();
    assert_eq!(text(&line[..length]), "next command\n");
}
