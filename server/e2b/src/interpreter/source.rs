//! What IPython forgives in a cell's text.

/// Drops blank lines from the start, and the first line's indent from each line that has it.
pub fn dedent(code: &str) -> String {
    let mut lines = code.split_inclusive('\n').skip_while(|line| line.trim().is_empty()).peekable();
    let first = lines.peek().copied().unwrap_or_default();
    let indent = &first[..first.len() - first.trim_start_matches([' ', '\t']).len()];
    lines.map(|line| line.strip_prefix(indent).unwrap_or(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_indented_cell_keeps_its_shape() {
        for (code, dedented) in [
            ("\n    if a:\n        b\n\n    c\n  ", "if a:\n    b\n\nc\n  "),
            ("a = '''\n  b'''", "a = '''\n  b'''"),
            ("\ta = '''\nb'''", "a = '''\nb'''"),
            (" \n", ""),
        ] {
            assert_eq!(dedent(code), dedented);
        }
    }
}
