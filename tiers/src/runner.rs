//! The host's side of `guest/python/rung_cell`, whose `records.py` describes the format.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rung_wire::layout::WORKSPACE;
use serde_json::{Map, Value};

use crate::{Job, JobError, Origin, Script};

/// A request for the cell runner.
#[derive(Debug, Clone, Default)]
pub struct Request(Vec<u8>);

impl Request {
    /// One that names `script` and says what `job` wants to hear. It has no source yet.
    pub fn about(script: &Script, job: &Job) -> Self {
        let (filename, name) = match &script.origin {
            Origin::Inline => ("<string>".into(), Path::new("-c")),
            Origin::Stdin => ("<stdin>".into(), Path::new("-")),
            Origin::File(path) => (Path::new(WORKSPACE).join(path), path.as_path()),
        };
        let mut request = Self::default().with("filename", filename.as_os_str().as_bytes());
        for argument in [name.as_os_str()].into_iter().chain(script.args.iter().map(AsRef::as_ref))
        {
            request = request.with("argument", argument.as_bytes());
        }
        if job.policy.cpus != 1 {
            request = request.with("cpus", job.policy.cpus.to_string());
        }
        if job.policy.at_home {
            request = request.with("folder", job.policy.folder());
        }
        for name in job.tools.iter().flat_map(|tools| &tools.names) {
            request = request.with("tool", name);
        }
        if job.wants_value {
            request = request.with("wants_value", "");
        }
        if job.wants_outputs {
            request = request.with("output_room", job.policy.max_output.0.to_string());
        }
        request
    }

    /// Adds a record.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl AsRef<[u8]>) -> Self {
        self.0.extend(format!("{key} {}\n", value.as_ref().len()).as_bytes());
        self.0.extend(value.as_ref());
        self
    }

    /// What is sent.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// What the runner said. The job could have written it, so it is only ever data to pass on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The `repr` of the last expression.
    pub value: Option<String>,
    /// The uncaught exception.
    pub error: Option<JobError>,
    /// What was displayed, each by media type.
    pub outputs: Vec<Map<String, Value>>,
    others: BTreeMap<&'static str, Vec<u8>>,
}

impl Report {
    /// The bytes that a report may have beside its outputs.
    pub(crate) const ROOM: u64 = 17 << 20;
    /// A parsed value takes many times the room of its text, so few of them are taken.
    const MAX_VALUES: usize = 1 << 20;
    /// The characters after which a runner cuts a text, and adds `…`. JavaScript counts UTF-16's units.
    const MAX_TEXT: usize = 1 << 20;
    const OTHERS: [&str; 12] = [
        "hit_disk",
        "hit_pids",
        "out_of_memory",
        "outputs_cut",
        "unseen_figure",
        "names",
        "unread",
        "state",
        "lost",
        "hidden",
        "outline",
        "digests",
    ];

    /// Whether a runner has cut this value, or part of an error.
    pub fn is_cut(text: &str) -> bool {
        text.ends_with('…') && text.encode_utf16().count() > Self::MAX_TEXT
    }

    /// Reads the records up to the first that is malformed. It has `outputs_cut` if any result is
    /// missing or not whole.
    pub fn parse(mut bytes: &[u8]) -> Self {
        let mut report = Self::default();
        let mut values = 0;
        while let Some((key, value)) = next_record(&mut bytes) {
            let text = || String::from_utf8_lossy(value).into_owned();
            match key {
                "value" => report.value = Some(text()),
                "error_name" => report.error.get_or_insert_default().name = text(),
                "error_message" => report.error.get_or_insert_default().message = text(),
                "error_traceback" => report.error.get_or_insert_default().traceback = Some(text()),
                "piece" => report.others.entry("state").or_default().extend(value),
                "output" => {
                    values += count_values(value);
                    match (values <= Self::MAX_VALUES).then(|| serde_json::from_slice(value)) {
                        Some(Ok(bundle)) => report.outputs.push(bundle),
                        _ => drop(report.others.insert("outputs_cut", Vec::new())),
                    }
                }
                _ => {
                    let known = Self::OTHERS.into_iter().find(|known| *known == key);
                    report.others.extend(known.map(|key| (key, value.into())));
                }
            }
        }
        let error =
            report.error.iter().flat_map(|it| [&it.message].into_iter().chain(&it.traceback));
        let has_cut_text = error.chain(&report.value).any(|text| Self::is_cut(text));
        if has_cut_text || !bytes.is_empty() {
            report.others.insert("outputs_cut", Vec::new());
        }
        report
    }

    /// The last record of a kind that has no field here. A `state` has each `piece` that follows it.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.others.get(key).map(Vec::as_slice)
    }

    /// Such a record's words, made safe to show.
    pub fn words(&self, key: &str) -> Vec<String> {
        let text = String::from_utf8_lossy(self.get(key).unwrap_or_default());
        text.split_whitespace()
            .take(1000)
            .map(|word| crate::sandbox::printable(word, 200))
            .collect()
    }
}

/// About how many values parsing `json` would make.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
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
            assert_eq!(report.value.as_deref(), Some("a\nb"));
            assert!(report.get("outputs_cut").is_some() && report.get("future").is_none());
        }
    }

    #[test]
    fn what_is_inside_a_string_is_no_value() {
        assert_eq!(count_values(br#"{"a,": "[\",{\\", "b": [1, 2]}"#), 4);
    }

    #[test]
    fn an_output_that_is_not_a_strict_json_object_is_cut() {
        let (deep, wide) = ("[".repeat(100_000), "0,".repeat(Report::MAX_VALUES));
        for bad in
            ["[]", "{\"a\": NaN}", &format!("{{\"a\": {deep}"), &format!("{{\"a\": [{wide}0]}}")]
        {
            let records =
                Request::default().with("output", "{\"text/plain\": \"1\"}").with("output", bad);
            let report = Report::parse(&records.into_bytes());
            assert_eq!((report.outputs.len(), report.get("outputs_cut")), (1, Some(&[][..])));
        }
    }
}
