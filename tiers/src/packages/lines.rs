//! The lines of a requirements file that name a place: an index, a path, a URL or a repository.

use crate::{CommandHint, Error, Result};

/// The options that say where packages come from, each with its short form and whether it has a value.
const INDEX_OPTIONS: [(&str, Option<&str>, bool); 5] = [
    ("--index-url", Some("-i"), true),
    ("--extra-index-url", None, true),
    ("--find-links", Some("-f"), true),
    (TRUSTED_HOST, None, true),
    ("--no-index", None, false),
];
pub(super) const TRUSTED_HOST: &str = "--trusted-host";
const ARCHIVE_ENDINGS: [&str; 6] = [".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"];

/// Returns each option of a line that has only index options, as `--NAME VALUE`.
pub(super) fn index_options(line: &str) -> Option<Vec<String>> {
    let mut words = line.split(' ');
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let (name, rest, has_value) =
            INDEX_OPTIONS.iter().find_map(|&(long, short, has_value)| {
                let rest = match word.strip_prefix(long) {
                    Some("") => "",
                    Some(rest) => rest.strip_prefix('=')?,
                    None => word.strip_prefix(short?)?,
                };
                Some((long, rest, has_value))
            })?;
        if has_value {
            let value = if rest.is_empty() { words.next()? } else { rest };
            options.push(format!("{name} {}", value.trim_matches(['"', '\''])));
        } else {
            options.push(name.into());
        }
    }
    Some(options)
}

/// Whether a line asks for a project by its path, URL or repository.
pub(super) fn is_direct(line: &str) -> bool {
    if line.starts_with('-') {
        return line.starts_with("-e") || line.starts_with("--editable");
    }
    let wanted = line.split(';').next().unwrap_or(line);
    let wanted = wanted.split(" --").next().unwrap_or(wanted).trim();
    let file = wanted.split('[').next().unwrap_or(wanted);
    wanted.starts_with('.')
        || wanted.contains(['/', '@'])
        || ARCHIVE_ENDINGS.iter().any(|ending| file.ends_with(ending))
}

/// Returns the URL in a line, without a prefix such as `git+`, unless it has none or a `file:` one.
pub(super) fn remote_url(line: &str) -> Option<&str> {
    let (before, _) = line.split_once("://")?;
    let start = before
        .rfind(|c: char| !c.is_ascii_alphanumeric())
        .map_or(0, |at| at + before[at..].chars().next().map_or(1, char::len_utf8));
    let url = line[start..].split([' ', '"', '\'']).next()?.trim_end_matches(';');
    (!url.starts_with("file:")).then_some(url)
}

/// Refuses a line that a job's pip could not follow, or that would show the job a password. The
/// error does not quote the line.
pub(super) fn check(line: &str) -> Result<()> {
    if line.contains(char::is_control) {
        return Err(Error::denied("a requirement has a control character"));
    }
    let Some(url) = remote_url(line) else { return Ok(()) };
    let Some(rest) = url.strip_prefix("https://").or(url.strip_prefix("http://")) else {
        return Err(Error::denied("a requirement has a URL that the proxy cannot follow")
            .hint("use an http or https URL, such as git+https://HOST/PROJECT"));
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    let Some((credentials, _)) = authority.rsplit_once('@') else { return Ok(()) };
    let is_variable = |text: &str| text.starts_with("${") && text.ends_with('}');
    let is_safe = match credentials.split_once(':') {
        Some((user, "" | "x-oauth-basic")) => is_variable(user),
        Some((_, password)) => is_variable(password),
        None => is_variable(credentials),
    };
    if is_safe {
        return Ok(());
    }
    Err(Error::denied("a requirement has credentials in its URL, which the job would see")
        .hint(CommandHint::UseSecretInUrl))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn index_options_are_read_in_every_spelling() {
        for (line, expected) in [
            ("-i http://a/simple", Some("--index-url http://a/simple")),
            ("-ihttp://a", Some("--index-url http://a")),
            ("--extra-index-url='http://a'", Some("--extra-index-url http://a")),
            ("--no-index -f wheels", Some("--no-index|--find-links wheels")),
            ("-i", None),
            ("-i http://a --proxy http://b", None),
            ("six", None),
        ] {
            let found = index_options(line).map(|options| options.join("|"));
            assert_eq!(found.as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn a_direct_line_is_told_from_a_name() {
        for (line, url) in [
            ("-e .", None),
            (".[test]", None),
            ("libs/core", None),
            ("a-1-py3-none-any.whl[b] ; python_version > '3'", None),
            ("a @ file:///workspace/a", None),
            ("a@https://h/a.whl ; os_name == 'posix'", Some("https://h/a.whl")),
            ("-e git+https://h/a@v1#egg=a", Some("https://h/a@v1#egg=a")),
        ] {
            assert!(is_direct(line), "{line}");
            assert_eq!(remote_url(line), url, "{line}");
        }
        for line in ["a.b", "a==1 --hash=sha256:0", "a ; platform_version == 'b/c'", "--pre"] {
            assert!(!is_direct(line), "{line}");
        }
    }

    #[test]
    fn a_password_or_another_protocol_is_refused_unquoted() {
        for line in ["git+https://me:${TOKEN}@h/a", "https://${TOKEN}@h/a.whl", "https://h/a@b"] {
            check(line).unwrap();
        }
        for line in [
            "git+https://me:hunter2@h/a",
            "--index-url https://hunter2@h/simple",
            "a @ https://hunter2:@h/a.whl",
            "git+ssh://git@hunter2/a",
            "./a\n-i hunter2",
        ] {
            assert!(!check(line).unwrap_err().message.contains("hunter2"), "{line}");
        }
    }
}
