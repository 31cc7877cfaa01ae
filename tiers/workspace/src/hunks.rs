//! The text of a unified diff: hunks, and quoted names.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use similar::{Algorithm, DiffOp, DiffTag};

const CONTEXT: usize = 3;

/// Quotes a name as git does, and also if it contains a space.
pub(crate) fn quoted(prefix: &str, path: &Path) -> String {
    let mut text = String::from(prefix);
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b'\n' => text += "\\n",
            b'\t' => text += "\\t",
            b' '..=b'~' => text.push(byte.into()),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    if text.contains(['\\', ' ']) { format!("\"{text}\"") } else { text }
}

/// Writes the hunks that turn `old` into `new`. After `deadline` the hunks are still correct, but
/// not minimal.
pub(crate) fn write_hunks(
    out: &mut Vec<u8>,
    old: &[u8],
    new: &[u8],
    deadline: Instant,
) -> io::Result<()> {
    let [old, new] =
        [old, new].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    let edits = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    for hunk in similar::group_diff_ops(counted(edits), CONTEXT) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let from = span(first.old_range().start, last.old_range().end);
        writeln!(out, "@@ -{from} +{} @@", span(first.new_range().start, last.new_range().end))?;
        for edit in hunk {
            if edit.tag() == DiffTag::Equal {
                write_lines(out, b' ', &old[edit.old_range()]);
            } else {
                write_lines(out, b'-', &old[edit.old_range()]);
                write_lines(out, b'+', &new[edit.new_range()]);
            }
        }
    }
    Ok(())
}

/// Sets each edit's position on both sides. A hunk's header needs that even for a side without
/// lines.
fn counted(edits: Vec<DiffOp>) -> Vec<DiffOp> {
    let mut old_end = 0;
    let mut new_end = 0;
    let place = |edit: DiffOp| {
        let old_len = edit.old_range().len();
        let new_len = edit.new_range().len();
        let old_index = old_end;
        let new_index = new_end;
        old_end += old_len;
        new_end += new_len;
        match edit.tag() {
            DiffTag::Equal => DiffOp::Equal { old_index, new_index, len: old_len },
            _ => DiffOp::Replace { old_index, old_len, new_index, new_len },
        }
    };
    edits.into_iter().map(place).collect()
}

fn span(start: usize, end: usize) -> String {
    match end - start {
        0 => format!("{start},0"),
        1 => format!("{end}"),
        length => format!("{},{length}", start + 1),
    }
}

fn write_lines(out: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        out.push(sign);
        out.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            out.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}
