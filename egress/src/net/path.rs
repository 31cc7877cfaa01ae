//! Paths that every server reads alike. Only those can match a rule's path.

use percent_encoding::percent_decode_str;

/// Whether a path has nothing by which a server could arrive somewhere that it does not spell.
/// Servers disagree on how to tidy a path, so the proxy tidies none.
pub(super) fn is_plain(path: &str) -> bool {
    let Some(rest) = path.strip_prefix('/') else { return false };
    let is_plain_segment = |segment: &str| {
        // Strict UTF-8 has no second spelling of a dot or a slash.
        let Ok(text) = percent_decode_str(segment).decode_utf8() else { return false };
        // A percent sign that is left could be decoded again, by a server behind the first.
        let has_special = text.chars().any(|c| c.is_control() || "/\\;%?#".contains(c));
        // Some servers drop the spaces and dots at a segment's end.
        let only_dots = text.contains('.') && text.chars().all(|c| c == '.' || c.is_whitespace());
        !has_special && !only_dots
    };
    path.is_ascii() && !path.contains("//") && rest.split('/').all(is_plain_segment)
}
