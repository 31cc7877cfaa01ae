//! What a bash context keeps between its cells in wasm. To the host it is only text for the next bash.

use std::collections::BTreeMap;

use rung_tiers::agent::Output;
use serde::{Deserialize, Serialize};

/// The most bytes of a state.
const MAX_STATE: usize = 256 << 10;
const ENTER: &str = include_str!("enter.bash");
/// The variables that bash keeps up itself.
const OWN: &str = "_ BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND BASH_LINENO \
    BASH_SOURCE BASH_SUBSHELL BASH_VERSINFO BASHOPTS BASHPID COMP_WORDBREAKS DIRSTACK EPOCHREALTIME \
    EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD LINENO PIPESTATUS PPID RANDOM SECONDS SHELLOPTS SRANDOM UID";
/// The options of `set` that do nothing to the lines which restore a state, and write one down.
const HARMLESS_OPTIONS: [&str; 7] = [
    "braceexpand",
    "hashall",
    "interactive-comments",
    "noclobber",
    "noglob",
    "nounset",
    "pipefail",
];

/// What sets a bash apart from a new one. Paused sessions store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::session) struct BashState {
    /// The working directory.
    folder: String,
    /// That folder's inode number, if it is in the session's working directory.
    #[serde(default)]
    pub(super) inode: Option<u64>,
    /// The commands that set all the rest.
    settings: String,
}

/// Each variable's line of `declare -p`, by name.
type Variables<'a> = BTreeMap<&'a str, &'a str>;

impl BashState {
    pub(super) fn folder(&self) -> &str {
        &self.folder
    }

    pub(super) fn settings(&self) -> &str {
        &self.settings
    }

    /// Returns a cell that gives a new bash this state, and fails if it cannot enter the folder. `top` is
    /// the session's working directory.
    pub(super) fn script(&self, top: &str) -> String {
        let inode = self.inode.map(|inode| inode.to_string()).unwrap_or_default();
        let place =
            format!("__rung_folder={} __rung_inode={inode} __rung_top={top}", quote(&self.folder));
        format!("{place}\n{ENTER}{}((__rung_entered == 0))\n", self.settings)
    }

    /// Takes what `before.bash` and `after.bash` have written off a cell's output. Returns the cell's status and
    /// the state, or else what the context has that no state can hold.
    pub(super) fn take_from(
        output: &mut Vec<Output>,
        mark: &str,
    ) -> Result<(u8, Self), &'static str> {
        const ENDED: &str = "a cell that ends bash";
        let before = take_start(output, mark).ok_or("a bash that writes as it starts")?;
        // Nothing goes to standard output once the cell is over.
        let first = output.iter().rposition(|piece| !piece.is_stderr).map_or(0, |last| last + 1);
        let position = output.get(first).ok_or(ENDED)?.position;
        let mut bytes: Vec<u8> = output.drain(first..).flat_map(|piece| piece.bytes).collect();
        let start = bytes.windows(mark.len()).position(|text| text == mark.as_bytes());
        let written = bytes.split_off(start.ok_or(ENDED)?);
        output.extend((!bytes.is_empty()).then_some(Output { position, is_stderr: true, bytes }));

        let written = str::from_utf8(&written).map_err(|_| "a name that is not UTF-8")?;
        let sections: Vec<_> = written.split('\0').collect();
        let [_, status, after, folder, table, rest, end, ""] = sections[..] else {
            return Err(ENDED);
        };
        let status = status.parse().ok().filter(|_| end == mark).ok_or(ENDED)?;
        if !rest.is_empty() {
            return Err("a function, an alias, a trap, arguments, a job or a stack of folders");
        }
        let settings = settings(&variables(&before)?, &variables(after)?, table)?;
        if settings.len() + folder.len() > MAX_STATE {
            return Err("over 256K of variables");
        }
        Ok((status, Self { folder: folder.into(), inode: None, settings }))
    }
}

/// Takes what `before.bash` has written off the start of the output, and returns the variables in it.
pub(super) fn take_start(output: &mut Vec<Output>, mark: &str) -> Option<String> {
    let last = output.iter().position(|piece| piece.bytes.contains(&0))?;
    let end = output[last].bytes.iter().position(|byte| *byte == 0)?;
    let whole_pieces = output[..last].iter().map(|piece| &piece.bytes[..]);
    let start = whole_pieces.chain([&output[last].bytes[..end]]).collect::<Vec<_>>().concat();
    let variables = String::from_utf8(start.strip_prefix(mark.as_bytes())?.into()).ok()?;
    output[last].bytes.drain(..=end);
    output.drain(..last);
    Some(variables)
}

/// Returns `text` as one word of a script.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''"))
}

fn variables(declared: &str) -> Result<Variables<'_>, &'static str> {
    let name_of = |line| {
        let (_, rest) = str::strip_prefix(line, "declare -")?.split_once(' ')?;
        Some((rest.split('=').next()?, line))
    };
    let lines = declared.split_terminator('\n');
    lines.map(name_of).collect::<Option<_>>().ok_or("a variable of several lines")
}

/// Returns the commands that take a bash from the variables `before` to those `after`, and set its
/// options. `table` has the lines of `hash -l` and `umask -p`.
fn settings(before: &Variables, after: &Variables, table: &str) -> Result<String, &'static str> {
    let is_carried =
        |name: &str| OWN.split(' ').all(|own| own != name) && !name.starts_with("__rung");
    // A new bash has these two from the folder in which it starts.
    let differs = |name: &str| {
        is_carried(name)
            && (before.get(name) != after.get(name) || ["OLDPWD", "PWD"].contains(&name))
    };
    let mut lines: Vec<String> = Vec::new();
    lines.extend(before.keys().filter(|name| differs(name)).map(|name| format!("unset -v {name}")));
    for (_, line) in after.iter().filter(|(name, _)| differs(name)) {
        // The order of its keys depends on the order in which they came.
        if line.split(' ').nth(1).is_some_and(|flags| flags.contains('A')) {
            return Err("an associative array");
        }
        lines.push((*line).into());
    }
    let is_setting = |line: &&str| line.starts_with("builtin hash ") || line.starts_with("umask ");
    lines.extend(table.lines().filter(is_setting).map(String::from));

    if options(after, "SHELLOPTS").any(|option| !HARMLESS_OPTIONS.contains(&option)) {
        return Err("such an option of `set`");
    }
    for (name, on, off) in [("BASHOPTS", "shopt -s", "shopt -u"), ("SHELLOPTS", "set -o", "set +o")]
    {
        for (command, from, to) in [(on, before, after), (off, after, before)] {
            let new =
                options(to, name).filter(|option| options(from, name).all(|it| it != *option));
            lines.extend(new.map(|option| format!("{command} {option}")));
        }
    }
    Ok(lines.into_iter().map(|line| line + "\n").collect())
}

/// Returns the options that the variable `name` lists.
fn options<'a>(variables: &Variables<'a>, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = variables.get(name).and_then(|line| line.split('"').nth(1));
    list.unwrap_or_default().split_terminator(':')
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "declare -r BASHOPTS=\"cmdhist\"\ndeclare -x HOME=\"/home/user\"\n\
                          declare -x LANG=\"C\"\ndeclare -i RANDOM\ndeclare -r SHELLOPTS=\"hashall\"";

    fn take(after: &str, rest: &str) -> Result<(u8, BashState, Vec<u8>), &'static str> {
        let table = "hash: hash table empty\numask 0022\n";
        let stderr = format!(
            "MARK{BEFORE}\0warning{}\0",
            ["MARK", "3", after, "/a", table, rest, "MARK"].join("\0")
        );
        let pieces = stderr.as_bytes().chunks(5);
        let mut output: Vec<_> = pieces
            .map(|bytes| Output { position: 0, is_stderr: true, bytes: bytes.into() })
            .collect();
        let (status, state) = BashState::take_from(&mut output, "MARK")?;
        Ok((status, state, output.into_iter().flat_map(|piece| piece.bytes).collect()))
    }

    #[test]
    fn a_state_has_only_what_differs_from_a_new_bash() {
        let after = "declare -r BASHOPTS=\"nullglob\"\ndeclare -x HOME=\"/home/user\"\n\
                     declare -i RANDOM=\"7\"\ndeclare -r SHELLOPTS=\"hashall:pipefail\"\ndeclare -- a=\"b\"\n";
        let settings = "unset -v LANG\ndeclare -- a=\"b\"\numask 0022\n\
                        shopt -s nullglob\nshopt -u cmdhist\nset -o pipefail\n";
        let state = BashState { folder: "/a".into(), inode: None, settings: settings.into() };
        assert_eq!(take(after, ""), Ok((3, state, "warning".into())));
    }

    #[test]
    fn what_a_state_cannot_hold_is_named() {
        for (after, rest, word) in [
            (BEFORE, "declare -f f\n", "function"),
            ("declare -A a=()", "", "associative"),
            ("declare -r SHELLOPTS=\"xtrace\"", "", "option"),
            ("declare -- a=\"b\nc\"", "", "lines"),
            ("\0", "", "ends bash"),
        ] {
            assert!(take(after, rest).unwrap_err().contains(word), "{after:?}");
        }
    }
}
