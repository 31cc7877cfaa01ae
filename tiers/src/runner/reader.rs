//! Taking in a report as it arrives, so that the outputs which later ones replace take no room.

use super::outputs::StandingOutputs;
use super::{Report, next_record};

/// A report that is on its way.
#[derive(Debug)]
pub(crate) struct ReportReader {
    /// The whole records that are not about outputs, and then the start of the next record.
    records: Vec<u8>,
    /// The length of the whole records.
    whole: usize,
    outputs: StandingOutputs,
    /// The bytes that the records may take, and that the outputs may.
    room: usize,
    /// Whether bytes have been dropped. No record can be found in those that follow.
    has_overflowed: bool,
}

impl ReportReader {
    pub fn new(room: u64) -> Self {
        Self {
            records: Vec::new(),
            whole: 0,
            outputs: StandingOutputs::default(),
            room: room.try_into().unwrap_or(usize::MAX),
            has_overflowed: false,
        }
    }

    /// Takes in the report's next bytes.
    pub fn extend(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.has_overflowed {
            let (piece, rest) = bytes.split_at(bytes.len().min(self.room - self.records.len()));
            self.has_overflowed = piece.is_empty();
            self.records.extend(piece);
            self.take_out_outputs();
            bytes = rest;
        }
    }

    /// Returns what the whole records say.
    pub fn finish(self) -> Report {
        let mut report = Report::parse(&self.records);
        report.outputs_cut |= self.has_overflowed || self.outputs.is_cut;
        report.add_outputs(self.outputs.into_bodies());
        report
    }

    /// Applies the new whole records that are about outputs, and closes the gaps that they leave.
    fn take_out_outputs(&mut self) {
        let mut start = self.whole;
        loop {
            let mut rest = &self.records[start..];
            let Some((key, value)) = next_record(&mut rest) else { break };
            let end = self.records.len() - rest.len();
            if !self.outputs.apply(key, value, self.room) {
                if start != self.whole {
                    self.records.copy_within(start..end, self.whole);
                }
                self.whole += end - start;
            }
            start = end;
        }
        self.records.drain(self.whole..start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::write_record;

    fn records(all: &[(&str, &[u8])]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (key, value) in all {
            write_record(&mut bytes, key, value);
        }
        bytes
    }

    fn read(bytes: &[u8], piece_size: usize, room: u64) -> Report {
        let mut reader = ReportReader::new(room);
        for piece in bytes.chunks(piece_size) {
            reader.extend(piece);
        }
        reader.finish()
    }

    fn shown(report: &Report) -> String {
        serde_json::to_string(&report.outputs).unwrap()
    }

    #[test]
    fn outputs_are_replaced_and_cleared_however_the_report_is_divided() {
        let bytes = records(&[
            ("numbered_output", b"7\n{\"gone\":1}"),
            ("lost", b"x"),
            ("outputs_cleared", b""),
            ("output", b"{\"a\":1}"),
            ("numbered_output", b"7\n{\"b\":1}"),
            ("output", b"{\"c\":1}"),
            ("value", b"42"),
            ("numbered_output", b"7\n{\"b\":2}"),
        ]);
        for piece_size in 1..=bytes.len() {
            let report = read(&bytes, piece_size, 1000);
            assert_eq!(shown(&report), r#"[{"a":1},{"b":2},{"c":1}]"#);
            assert_eq!(report.value.as_deref(), Some("42"));
            assert_eq!(report.lost, ["x"]);
            assert!(!report.outputs_cut);
        }
    }

    #[test]
    fn what_has_been_replaced_takes_no_room() {
        let mut bytes = Vec::new();
        for step in 0..100_000 {
            let update = format!("0\n{{\"step\":{step}}}");
            write_record(&mut bytes, "numbered_output", update.as_bytes());
        }
        write_record(&mut bytes, "value", b"done");
        let report = read(&bytes, 4096, 200);
        assert_eq!(shown(&report), r#"[{"step":99999}]"#);
        assert_eq!(report.value.as_deref(), Some("done"));
        assert!(!report.outputs_cut);
    }

    #[test]
    fn changes_that_are_sent_together_hold_all_or_not_at_all() {
        let first = records(&[("output", b"{\"frame\":1}")]);
        let changes = records(&[("outputs_cleared", b""), ("output", b"{\"frame\":2}")]);
        let bytes = [first.clone(), records(&[("output_changes", &changes)])].concat();
        for end in first.len()..bytes.len() {
            assert_eq!(shown(&read(&bytes[..end], 5, 1000)), r#"[{"frame":1}]"#);
        }
        assert_eq!(shown(&read(&bytes, 5, 1000)), r#"[{"frame":2}]"#);
    }

    #[test]
    fn nothing_is_kept_past_the_room() {
        let many = records(&[("output", &b"{}"[..]); 100]);
        let long = records(&[("output", b"{}"), ("value", &[b'x'; 200]), ("output", b"{}")]);
        let misnumbered = records(&[("numbered_output", b"x\n{}"), ("output", b"{}")]);
        for bytes in [many, long, misnumbered] {
            let report = read(&bytes, 7, 100);
            assert_eq!(shown(&report), "[{}]");
            assert!(report.outputs_cut && report.value.is_none());
        }
    }

    #[test]
    fn an_output_that_is_not_a_strict_json_object_is_cut() {
        let deep = format!("{{\"a\": {}", "[".repeat(100_000));
        let wide = format!("{{\"a\": [{}0]}}", "0,".repeat(Report::MAX_VALUES));
        for bad in ["[]", "{\"a\": NaN}", &deep, &wide] {
            let bytes =
                records(&[("output", b"{\"text/plain\": \"1\"}"), ("output", bad.as_bytes())]);
            let report = read(&bytes, 1 << 16, Report::ROOM);
            assert_eq!((report.outputs.len(), report.outputs_cut), (1, true));
        }
    }
}
