//! The host's side of `guest/python/rung_cell.py`, which describes the format.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rung_wire::layout::WORKSPACE;

use crate::{JobError, Origin, Script};

/// The bytes of a report that are read.
pub const MAX_REPORT: usize = 16 << 20;

pub fn request(script: &Script, wants_value: bool) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(script.source.len() + 128);
    let mut record = |key: &str, value: &[u8]| {
        bytes.extend(format!("{key} {}\n", value.len()).as_bytes());
        bytes.extend(value);
    };
    let (filename, name) = match &script.origin {
        Origin::Inline => ("<string>".into(), Path::new("-c")),
        Origin::Stdin => ("<stdin>".into(), Path::new("-")),
        Origin::File(path) => (Path::new(WORKSPACE).join(path), path.as_path()),
    };
    record("filename", filename.as_os_str().as_bytes());
    record("argument", name.as_os_str().as_bytes());
    script.args.iter().for_each(|argument| record("argument", argument.as_bytes()));
    if wants_value {
        record("wants_value", b"");
    }
    record("source", &script.source);
    bytes
}

/// What the runner said. The job could have written it, so it is only ever text to pass on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The `repr` of the last expression.
    pub value: Option<String>,
    /// The uncaught exception.
    pub error: Option<JobError>,
    /// Whether that was a `MemoryError`.
    pub out_of_memory: bool,
}

impl Report {
    /// Reads the records up to the first that is malformed.
    pub(crate) fn parse(mut bytes: &[u8]) -> Self {
        let mut report = Self::default();
        while let Some((key, value)) = next_record(&mut bytes) {
            let text = String::from_utf8_lossy(value).into_owned();
            match key {
                "value" => report.value = Some(text),
                "out_of_memory" => report.out_of_memory = true,
                "error_name" => report.error.get_or_insert_default().name = text,
                "error_message" => report.error.get_or_insert_default().message = text,
                "error_traceback" => report.error.get_or_insert_default().traceback = Some(text),
                _ => {}
            }
        }
        report
    }
}

fn next_record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a str, &'a [u8])> {
    let (head, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
    let (key, length) = str::from_utf8(head).ok()?.trim_end().split_once(' ')?;
    let (value, rest) = rest.split_at_checked(length.parse().ok()?)?;
    *bytes = rest;
    Some((key, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_read_up_to_its_first_bad_record() {
        for bad in [&b"value 99\nx"[..], b"value -1\n", b"value\n", b"\xff 1\nx", b"value 1"] {
            let report = Report::parse(&[b"future 1\n\nvalue 3\na\nb", bad].concat());
            assert_eq!(report, Report { value: Some("a\nb".into()), ..Report::default() });
        }
    }
}
