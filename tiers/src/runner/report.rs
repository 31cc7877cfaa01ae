//! What a cell runner says about a request.

use serde_json::{Map, Value};

use super::next_record;
use crate::{JobError, printable};

/// The most words that are read of one record, and the most characters of each.
const MAX_WORDS: usize = 1000;
const MAX_WORD: usize = 200;

/// What a cell runner reported. The job could have written it, so it is only ever data to pass on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The `repr` of the last expression.
    pub value: Option<String>,
    /// The uncaught exception.
    pub error: Option<JobError>,
    /// What was displayed, each by media type.
    pub outputs: Vec<Map<String, Value>>,
    /// Whether the code ran into the disk limit.
    pub hit_disk: bool,
    /// Whether the code ran into the limit on processes and threads.
    pub hit_pids: bool,
    /// Whether the code ended on a failed allocation.
    pub out_of_memory: bool,
    /// Whether the value, the error or an output is missing or not whole.
    pub outputs_cut: bool,
    /// Whether the code made a figure that nobody was shown.
    pub unseen_figure: bool,
    /// The packages that have been installed anew since the interpreter imported them.
    pub stale_packages: Vec<String>,
    /// Whether one of those has become so during this request.
    pub has_new_stale_package: bool,
    /// The inode number of each workspace file that a wasm interpreter has open, once for each
    /// descriptor.
    pub open_files: Vec<u64>,
    /// After a pack: the names of the context's variables.
    pub names: Option<Vec<String>>,
    /// After a pack: the bytes of input that the interpreter has buffered and the code has not read.
    pub unread: Option<u64>,
    /// The variables that a pack, an unpack or a mend has left behind.
    pub lost: Vec<String>,
    /// After a pack: the state outside the variables that it could not take.
    pub hidden: Vec<String>,
    /// After a pack: the packages whose settings it has taken. Nothing checks those after a replay.
    pub carried: Vec<String>,
    /// The data of large arrays, which a runner takes in before the rest of a state.
    pub bulk: Vec<u8>,
    /// The packed variables, their description, or a wasm interpreter's saved memory.
    pub state: Option<Vec<u8>>,
    /// After a pack: an outline of the variables.
    pub outline: Option<Vec<u8>>,
    /// After a replay: the digests of the variables.
    pub digests: Option<Vec<u8>>,
}

impl Report {
    /// The bytes that a report may have beside its outputs.
    pub(crate) const ROOM: u64 = 17 << 20;
    /// The most JSON values in all outputs. A parsed value takes many times the room of its text.
    pub(super) const MAX_VALUES: usize = 1 << 20;
    /// The characters after which a runner cuts a text, and adds `…`. JavaScript counts UTF-16's units.
    const MAX_TEXT: usize = 1 << 20;

    /// Whether a runner has cut `text`, which is a value or part of an error.
    pub fn is_cut(text: &str) -> bool {
        text.ends_with('…') && text.encode_utf16().count() > Self::MAX_TEXT
    }

    /// Reads the records up to the first that is malformed, but for those about outputs. Of two with
    /// one key, the later holds.
    pub(super) fn parse(mut bytes: &[u8]) -> Self {
        let mut report = Self::default();
        while let Some((key, value)) = next_record(&mut bytes) {
            let text = || String::from_utf8_lossy(value).into_owned();
            match key {
                "value" => report.value = Some(text()),
                "error_name" => report.error.get_or_insert_default().name = text(),
                "error_message" => report.error.get_or_insert_default().message = text(),
                "error_traceback" => report.error.get_or_insert_default().traceback = Some(text()),
                "stale_packages" => report.stale_packages = words(value),
                "new_stale_package" => report.has_new_stale_package = true,
                "hit_disk" => report.hit_disk = true,
                "hit_pids" => report.hit_pids = true,
                "out_of_memory" => report.out_of_memory = true,
                "outputs_cut" => report.outputs_cut = true,
                "unseen_figure" => report.unseen_figure = true,
                "open_files" => {
                    report.open_files = text().split(' ').flat_map(str::parse).collect();
                }
                "names" => report.names = Some(words(value)),
                "unread" => report.unread = text().trim().parse().ok(),
                "lost" => report.lost = words(value),
                "hidden" => report.hidden = words(value),
                "state" => report.state = Some(value.into()),
                "piece" => report.state.get_or_insert_default().extend(value),
                "carried" => report.carried = words(value),
                "bulk" => report.bulk = value.into(),
                "bulk_piece" => report.bulk.extend(value),
                "outline" => report.outline = Some(value.into()),
                "digests" => report.digests = Some(value.into()),
                _ => {}
            }
        }
        report.outputs_cut |= report.has_cut_text() || !bytes.is_empty();
        report
    }

    /// Parses the JSON of each output.
    pub(super) fn add_outputs(&mut self, bodies: Vec<Vec<u8>>) {
        let mut values = 0;
        for body in bodies {
            values += count_values(&body);
            match (values <= Self::MAX_VALUES).then(|| serde_json::from_slice(&body)) {
                Some(Ok(output)) => self.outputs.push(output),
                _ => self.outputs_cut = true,
            }
        }
    }

    fn has_cut_text(&self) -> bool {
        let message = self.error.as_ref().map(|error| &error.message);
        let traceback = self.error.as_ref().and_then(|error| error.traceback.as_ref());
        [self.value.as_ref(), message, traceback]
            .into_iter()
            .flatten()
            .any(|text| Self::is_cut(text))
    }
}

/// Returns a record's words, made safe to show.
fn words(value: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(value);
    text.split_whitespace().take(MAX_WORDS).map(|word| printable(word, MAX_WORD)).collect()
}

/// Returns about how many values parsing `json` would make.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_read_up_to_its_first_bad_record() {
        for bad in [&b"value 99\nx"[..], b"value -1\n", b"value\n", b"\xff 1\nx", b"value 1"] {
            let report = Report::parse(&[b"future 1\n\nvalue 3\na\nb", bad].concat());
            let value = Some("a\nb".into());
            assert_eq!(report, Report { value, outputs_cut: true, ..Report::default() });
        }
    }

    #[test]
    fn a_state_takes_in_the_pieces_that_follow_it() {
        let report = Report::parse(b"piece 1\nxstate 1\napiece 1\nbunread 2\n12lost 4\nf \x1bg");
        assert_eq!(report.state.unwrap(), b"ab");
        assert_eq!(report.unread, Some(12));
        assert_eq!(report.lost, ["f", "\u{fffd}g"]);
    }

    #[test]
    fn large_arrays_are_kept_apart_from_the_state_that_they_come_among() {
        let first_try = b"state 0\nbulk 0\nbulk_piece 1\nx";
        let second = b"state 0\nbulk 0\nbulk_piece 1\napiece 1\nsbulk_piece 1\nb";
        let report = Report::parse(&[&first_try[..], second].concat());
        assert_eq!(report.state.unwrap(), b"s");
        assert_eq!(report.bulk, b"ab");
    }

    #[test]
    fn what_is_inside_a_string_is_no_value() {
        assert_eq!(count_values(br#"{"a,": "[\",{\\", "b": [1, 2]}"#), 4);
    }
}
