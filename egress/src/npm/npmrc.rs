//! npm's settings as its variables and files have them. npm itself will not show a token, nor a
//! URL that holds a password.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use url::{Position, Url};

use crate::host::HostQuery;
use crate::location::Credentials;
use crate::text;

const PREFIX: &str = "npm_config_";

/// npm's settings by key. The first value that is found for a key stands.
pub(super) struct Npmrc(pub BTreeMap<String, String>);

impl Npmrc {
    pub fn from_variables(query: &mut HostQuery<'_>) -> Self {
        query.watch_variables(&[PREFIX]);
        let settings = query.settings;
        let entries = settings.variables.iter().filter_map(|(name, value)| {
            let (prefix, key) = name.to_str()?.split_at_checked(PREFIX.len())?;
            let value = value.to_str().filter(|value| !value.is_empty())?;
            prefix.eq_ignore_ascii_case(PREFIX).then(|| {
                let is_for_a_registry = key.starts_with("//");
                let key = if is_for_a_registry {
                    key.into()
                } else {
                    key.to_lowercase().replace('_', "-")
                };
                (key, expand(query, value))
            })
        });
        Self(entries.collect())
    }

    /// Adds a file's settings. As in npm, one that cannot be read has none.
    pub fn read(&mut self, query: &mut HostQuery<'_>, path: PathBuf) {
        let text = text::read_setting_file(&path);
        query.watch(path);
        // Within a file the last value stands.
        for (key, value) in settings_in(&text).collect::<Vec<_>>().iter().rev() {
            let key = expand(query, key);
            let value = expand(query, value);
            self.0.entry(key).or_insert(value);
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let value = self.0.get(key).map(String::as_str);
        value.filter(|value| !matches!(*value, "" | "null" | "false"))
    }

    /// Returns the credentials under the longest `//host/path` that `registry` starts with.
    pub fn credentials(&self, registry: &Url) -> Credentials {
        let address = format!("//{}", &registry[Position::BeforeHost..Position::AfterPath]);
        let slashes = address.rmatch_indices('/').map(|(at, _)| at).filter(|at| *at > 1);
        let mut prefixes = slashes.flat_map(|at| [&address[..=at], &address[..at]]);
        prefixes.find_map(|prefix| self.credentials_at(prefix)).unwrap_or(Credentials::None)
    }

    fn credentials_at(&self, prefix: &str) -> Option<Credentials> {
        let get = |key: &str| self.get(&format!("{prefix}:{key}"));
        let token = get("_authToken").map(|token| format!("Bearer {token}"));
        let header = token.or(get("_auth").map(|pair| format!("Basic {pair}")));
        header.map(Credentials::Header).or_else(|| {
            let password = BASE64_STANDARD.decode(get("_password")?).ok()?;
            Some(Credentials::basic(get("username")?.as_bytes(), &password))
        })
    }
}

/// Returns a file's keys and values in their order, with no variable filled in.
pub(crate) fn settings_in(text: &str) -> impl Iterator<Item = (String, String)> {
    // Keys below a `[section]` are not settings.
    let lines = text.lines().map(str::trim).take_while(|line| !line.starts_with('['));
    let lines = lines.filter(|line| !line.starts_with([';', '#']));
    lines.filter_map(|line| line.split_once('=')).map(|(key, value)| (unquote(key), unquote(value)))
}

/// Returns a key or a value without its quotes, or else without the comment after it.
fn unquote(text: &str) -> String {
    let text = text.trim();
    let single = text.strip_prefix('\'').and_then(|text| text.strip_suffix('\''));
    let quoted = single.map(str::to_owned).or_else(|| serde_json::from_str(text).ok());
    quoted.unwrap_or_else(|| text.split([';', '#']).next().unwrap_or_default().trim().into())
}

/// Fills in `${NAME}`, which stays if the variable is unset, and `${NAME?}`, which does not.
fn expand(query: &mut HostQuery<'_>, mut text: &str) -> String {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        let name = inside.trim_end_matches('?');
        query.watch_variables(&[name]);
        let unset = if name == inside { format!("${{{name}}}") } else { String::new() };
        expanded.extend([before, &query.settings.text(name).unwrap_or(unset)]);
        text = after;
    }
    expanded + text
}
