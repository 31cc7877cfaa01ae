//! Finding, in a failed installer's output, the line that says why it failed.

use rung_tiers::printable;

/// The characters of the line that are kept.
const MAX_COMPLAINT: usize = 300;

/// Returns the cause that pip, apt or npm gave, made safe to show.
pub fn complaint(output: &[u8]) -> Option<String> {
    let output = String::from_utf8_lossy(output);
    let after =
        |prefix: &'static str| output.lines().filter_map(move |line| line.strip_prefix(prefix));
    // pip and apt end with the cause. npm begins with it, after an error code, and ends with advice.
    let line = after("ERROR: ").next_back().or_else(|| after("E: ").next_back()).or_else(|| {
        after("npm error ").chain(after("npm ERR! ")).find(|line| !line.starts_with("code "))
    })?;
    Some(printable(line.trim(), MAX_COMPLAINT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_installers_cause_is_found() {
        for (output, cause) in [
            ("ERROR: Could not find a\nERROR: No matching a\r\n\n", Some("No matching a")),
            (
                "Reading lists...\nE: Unable to locate package a\n",
                Some("Unable to locate package a"),
            ),
            ("npm ERR! code E404\nnpm ERR! 404 Not Found\nnpm ERR! A log\n", Some("404 Not Found")),
            ("ERROR: a\x1b[2Jb", Some("a\u{fffd}[2Jb")),
            ("it went wrong\n", None),
        ] {
            assert_eq!(complaint(output.as_bytes()).as_deref(), cause, "{output:?}");
        }
    }
}
