//! Masking the credentials in git's settings, and taking the masks out again.

use super::config::{Config, Setting, render};

/// The text that replaces a credential.
const MASK: &[u8] = b"masked-by-rung";
/// A variable holds a credential if its name contains one of these.
const SECRET_NAMES: [&str; 8] =
    ["extraheader", "password", "passwd", "token", "secret", "apikey", "api-key", "accesskey"];
/// A value holds a credential if it contains one of these, in any case.
const SECRET_TEXTS: [&str; 10] = [
    "authorization:",
    "password=",
    "token=",
    "secret=",
    "sshpass ",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
];

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window.eq_ignore_ascii_case(part))
}

fn has_secret_text(text: &[u8]) -> bool {
    // A token's prefix means nothing inside a word, as `ghs_` is in `highs_solver`.
    let starts_word = |at: usize| at == 0 || !text[at - 1].is_ascii_alphanumeric();
    SECRET_TEXTS.iter().any(|part| {
        find(text, part.as_bytes()).is_some_and(|at| part.ends_with('=') || starts_word(at))
    })
}

/// Replaces the login of each URL in `text`, with its `@`, by what `replace` returns for it.
fn map_logins(text: &[u8], replace: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    let mut mapped = Vec::new();
    let mut rest = text;
    while let Some(at) = find(rest, b"://") {
        let (scheme, after) = rest.split_at(at + 3);
        mapped.extend(scheme);
        let authority = after.split(|byte| *byte == b'/' || byte.is_ascii_whitespace()).next();
        let end = authority.unwrap_or_default().iter().rposition(|byte| *byte == b'@');
        let (login, after) = after.split_at(end.map_or(0, |end| end + 1));
        let replaced = if login.is_empty() { None } else { replace(scheme, login) };
        mapped.extend(replaced.as_deref().unwrap_or(login));
        rest = after;
    }
    mapped.extend(rest);
    mapped
}

/// Masks the login of each URL. A bare user name is masked too, since it is often a token, except
/// with SSH.
fn mask_urls(text: &[u8]) -> Vec<u8> {
    map_logins(text, |scheme, login| {
        let is_plain = scheme.ends_with(b"ssh://") && !login.contains(&b':');
        (!is_plain).then(|| [MASK, b"@"].concat())
    })
}

fn is_secret(setting: &Setting, value: &[u8]) -> bool {
    let name = setting.name.as_str();
    let is_switch = ["", "true", "false", "yes", "no", "on", "off", "0", "1"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    let has_secret_name = SECRET_NAMES.iter().any(|part| name.contains(part))
        || (name.ends_with("pass") && name != "askpass");
    let is_shell_helper = setting.key() == ("credential", "helper") && value.starts_with(b"!");
    let is_bare_proxy = name == "proxy" && value.contains(&b'@') && find(value, b"://").is_none();
    (has_secret_name && !is_switch && setting.section != "alias")
        || is_shell_helper
        || is_bare_proxy
        || (setting.key() != ("branch", "merge") && has_secret_text(value))
}

pub fn mask_setting(setting: &Setting) -> Setting {
    let mask_value = |value| {
        let masked = mask_urls(value);
        if is_secret(setting, &masked) { MASK.to_vec() } else { masked }
    };
    Setting {
        subsection: setting.subsection.as_deref().map(mask_urls),
        value: setting.value.as_deref().map(mask_value),
        ..setting.clone()
    }
}

/// Returns the settings in `text` with their credentials masked, or `None` if there surely are
/// none. Comments are left out, since they can hold old credentials.
pub fn mask(text: &[u8]) -> Option<Vec<u8>> {
    let config = Config::parse(text);
    let masked: Vec<_> = config.settings.iter().map(mask_setting).collect();
    let is_suspect = |comment: &[u8]| {
        mask_urls(comment) != comment
            || has_secret_text(comment)
            || SECRET_NAMES.iter().any(|name| find(comment, name.as_bytes()).is_some())
    };
    let has_any = masked != config.settings
        || config.is_malformed
        || config.comments.into_iter().any(|span| is_suspect(&text[span]));
    has_any.then(|| render(&masked))
}

pub fn has_mask(text: &[u8]) -> bool {
    find(text, MASK).is_some()
}

/// Returns a job's setting without its masks, or `None` if a mask cannot be taken out.
pub fn strip_masks(setting: &Setting) -> Option<Setting> {
    let strip = |text| map_logins(text, |_, login| has_mask(login).then(Vec::new));
    let subsection = setting.subsection.as_deref().map(strip);
    let value = setting.value.as_deref().map(strip);
    let is_clean = !subsection.iter().chain(&value).any(|text| has_mask(text));
    is_clean.then(|| Setting { subsection, value, ..setting.clone() })
}

/// Returns the job's settings, with the `host`'s credentials where it has left their masks. A
/// credential goes back only to the address that it was for; any other mask is dropped.
pub fn unmask(job: &[u8], host: &[u8]) -> Vec<u8> {
    let host = Config::parse(host).settings.into_iter();
    let mut secrets: Vec<_> = host
        .map(|real| (mask_setting(&real), real))
        .filter(|(shown, real)| shown != real)
        .collect();
    let mut settings = Vec::new();
    for setting in Config::parse(job).settings {
        // A remote can have been renamed.
        let has_same_url = |(shown, _): &(Setting, Setting)| {
            shown.key() == setting.key()
                && shown.section == "remote"
                && shown.bytes() != MASK
                && shown.value == setting.value
        };
        if let Some(at) = secrets.iter().position(|(shown, _)| *shown == setting) {
            settings.push(secrets.remove(at).1);
        } else if let Some((_, real)) = secrets.iter().find(|secret| has_same_url(secret)) {
            settings.push(Setting { value: real.value.clone(), ..setting });
        } else {
            settings.extend(strip_masks(&setting));
        }
    }
    render(&settings)
}
