//! Where one cell ends and the next begins: in a script, in a notebook and at a prompt.

use std::sync::Arc;
use std::time::Duration;

use rung_tiers::{Continuation, Error, Id, Language, Outcome, Result, Work};
use serde_json::Value;

use crate::{ContextId, languages};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Code to run in one context of a [`Session`](crate::Session).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cell {
    /// The code. Python may have a notebook's `!` and `%` lines.
    pub source: Vec<u8>,
    /// The number of the cell's first line in the session's script, if it is part of that.
    pub line: Option<usize>,
    /// Environment variables for this cell alone.
    pub env: Vec<(String, String)>,
    /// The cell's own time limit, in place of the policy's.
    pub timeout: Option<Duration>,
    /// Whether each figure's data is wanted beside its image, and all of a large table's.
    pub wants_charts: bool,
    /// Whether a table's JSON is of no use, so that it is neither made nor reported as cut.
    pub skips_tables: bool,
    /// Whether the caller shows the output as it comes, as with [`OutputUse::Shown`](crate::OutputUse).
    pub is_streamed: bool,
    /// Whether a JavaScript cell ends as a notebook's does, without waiting for its timers.
    pub is_notebook: bool,
    /// Whether a [`SessionHandle`](crate::SessionHandle)'s pause or fork waits only a few seconds for the
    /// cell. It is then saved as it runs in the VM, and goes on in each copy with nobody to answer.
    pub outlasts_saves: bool,
    /// The id of the cell's result and of its lines in the log. Without one, a new id is made.
    pub id: Option<Id>,
    /// The code's language. Without one, it is that of the context, or else that of the session.
    pub language: Option<Language>,
    /// The context to run in, which is made if it is new. Without one, it is the language's
    /// [default](ContextId::default_for).
    pub context: Option<ContextId>,
    /// The working directory, if this cell starts the context's interpreter.
    pub cwd: Option<String>,
    /// Whether the context's interpreter runs as root, if this cell starts it. That needs a VM.
    pub as_root: bool,
    /// Whether the cell's context must climb first, since the host has no memory for it in wasm.
    pub avoids_wasm: bool,
    /// Another cluster worker's attempt at the cell, after which its context climbs at once.
    pub continuation: Option<Arc<Continuation>>,
}

impl Cell {
    /// Returns a cell for the session's own language, with no settings of its own.
    pub fn new(source: impl Into<Vec<u8>>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    /// Returns the id of the cell's context, in a session whose own language is `usual`.
    pub(crate) fn context_id(&self, usual: Language) -> ContextId {
        let language = self.language.unwrap_or(usual);
        self.context.clone().unwrap_or_else(|| ContextId::default_for(language))
    }

    /// Returns the outcome of the cell if `error` keeps it from running.
    pub(crate) fn refused(&self, error: Error) -> Outcome {
        let mut outcome = Outcome::from(error);
        outcome.id = self.id.unwrap_or_else(Id::random);
        outcome
    }

    /// Cuts a script at its `# %%` and `// %%` lines. Markdown cells are left out, and so is what comes before
    /// the first such line if it has no code.
    pub fn split(work: &Work) -> Vec<Self> {
        let script = &*work.code().1;
        let script = &*without_lone_returns(script.strip_prefix(BYTE_ORDER_MARK).unwrap_or(script));
        let syntax = languages::script_syntax(work);
        let strings = syntax.map(|syntax| syntax.strings(script)).unwrap_or_default();
        let mut cells = vec![(true, Self { line: Some(1), ..Self::default() })];
        let mut offset = 0;
        for (index, line) in script.split_inclusive(|byte| *byte == b'\n').enumerate() {
            let title = after_comment_mark(line).map(<[u8]>::trim_ascii_start);
            let title = title.and_then(|rest| rest.strip_prefix(b"%%"));
            let title = title.filter(|rest| rest.first().is_none_or(u8::is_ascii_whitespace));
            match title.filter(|_| !strings.iter().any(|string| string.contains(&offset))) {
                Some(title) => {
                    let title = String::from_utf8_lossy(title);
                    let is_code =
                        !["[markdown]", "[md]", "[raw]"].iter().any(|tag| title.contains(tag));
                    cells.push((is_code, Self { line: Some(index + 2), ..Self::default() }));
                }
                None => {
                    if let Some((_, cell)) = cells.last_mut() {
                        cell.source.extend(line);
                    }
                }
            }
            offset += line.len();
        }
        let is_code = |line: &[u8]| {
            !line.trim_ascii().is_empty() && after_comment_mark(line.trim_ascii()).is_none()
        };
        cells[0].0 =
            cells.len() == 1 || cells[0].1.source.split(|byte| *byte == b'\n').any(is_code);
        cells.into_iter().filter_map(|(is_code, cell)| is_code.then_some(cell)).collect()
    }

    /// Returns the code cells of a Jupyter notebook, format 4.
    pub fn of_notebook(json: &[u8]) -> Result<Vec<Self>> {
        let refuse = |why: String| {
            Error::denied(format!("this is not a notebook that rung can run: {why}"))
                .hint("save it from Jupyter as a Python notebook, in format 4")
        };
        let json = json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json);
        let notebook: Value =
            serde_json::from_slice(json).map_err(|why| refuse(why.to_string()))?;
        let language = ["/metadata/kernelspec/language", "/metadata/language_info/name"];
        let language = language.into_iter().find_map(|path| notebook.pointer(path)?.as_str());
        if let Some(other) = language.filter(|name| !name.to_lowercase().contains("python")) {
            return Err(refuse(format!("its language is {other:?}")));
        }
        let cells =
            notebook["cells"].as_array().ok_or_else(|| refuse("it has no list of cells".into()))?;
        for (index, cell) in cells.iter().enumerate() {
            let kind = &cell["cell_type"];
            if !matches!(kind.as_str(), Some("code" | "markdown" | "raw")) {
                let number = index + 1;
                let kind = kind.to_string();
                return Err(refuse(format!(
                    "cell {number} has the cell_type {kind:.40}, and not code, markdown or raw"
                )));
            }
        }
        let code = cells.iter().enumerate().filter(|(_, cell)| cell["cell_type"] == "code");
        code.map(|(index, cell)| {
            let source: Option<String> = match &cell["source"] {
                Value::Array(lines) => lines.iter().map(Value::as_str).collect(),
                whole => whole.as_str().map(Into::into),
            };
            source.map(Self::new).ok_or_else(|| refuse(format!("cell {} has no text", index + 1)))
        })
        .collect()
    }

    /// Whether a prompt that has been given these lines should wait for another.
    pub fn is_unfinished(work: &Work, lines: &str) -> bool {
        languages::script_syntax(work).is_ok_and(|syntax| syntax.is_unfinished(lines))
    }
}

/// Python and JavaScript both take a carriage return alone for a line feed, in strings too.
fn without_lone_returns(script: &[u8]) -> Vec<u8> {
    let is_lone = |index: usize| script[index] == b'\r' && script.get(index + 1) != Some(&b'\n');
    (0..script.len()).map(|index| if is_lone(index) { b'\n' } else { script[index] }).collect()
}

fn after_comment_mark(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"#").or_else(|| line.strip_prefix(b"//"))
}

#[cfg(test)]
mod tests {
    use rung_tiers::Script;

    use super::*;

    fn python(script: &str) -> Work {
        Work::Python(Script::inline(script))
    }

    fn shown(cells: Vec<Cell>) -> String {
        let show =
            |cell: Cell| format!("{}:{}", cell.line.unwrap_or(0), cell.source.escape_ascii());
        cells.into_iter().map(show).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn a_script_is_cut_at_its_markers() {
        for (script, cells) in [
            ("", "1:"),
            ("a\n# %%\nb", r"1:a\n|3:b"),
            ("\u{feff}#!/bin/env python\n\n#%% one\r\na\r\n# %%\n# %%", r"4:a\r\n|6:|7:"),
            ("# %%\ra # it's\r# %%\r\rb\r\n", r"2:a # it\'s\n|4:\nb\r\n"),
            ("# %% [markdown]\n# words\n# %% Title\na\n", r"4:a\n"),
            ("a = '''\n# %%\n'''\n# %%\nb", r"1:a = \'\'\'\n# %%\n\'\'\'\n|5:b"),
            ("a = '''\n# %%\nb", r"1:a = \'\'\'\n|3:b"),
            ("# %%time\na # %%\n  # %%", r"1:# %%time\na # %%\n  # %%"),
        ] {
            assert_eq!(shown(Cell::split(&python(script))), cells, "{script:?}");
        }
        let script = Script::inline("// title\n// %%\n`\n// %%\n`\n//%% two\nb");
        assert_eq!(shown(Cell::split(&Work::JavaScript(script))), r"3:`\n// %%\n`\n|7:b");
    }

    #[test]
    fn a_notebook_gives_its_code_or_says_what_is_wrong() {
        let cells = r#"{"cells": [{"cell_type": "code", "source": ["a\n", "b"]},
            {"cell_type": "markdown", "source": "c"}, {"cell_type": "code", "source": "d"}]}"#;
        assert_eq!(shown(Cell::of_notebook(cells.as_bytes()).unwrap()), r"0:a\nb|0:d");
        for (json, why) in [
            ("print(1)", "line 1 column 1"),
            (r#"{"worksheets": []}"#, "no list of cells"),
            (r#"{"cells": [{"cell_type": "code", "source": [1]}]}"#, "cell 1 has no text"),
            (r#"{"cells": [{"cell_type": "Code"}]}"#, "cell 1 has the cell_type \"Code\""),
            (r#"{"cells": [{"cell_type": "raw"}, {}]}"#, "cell 2 has the cell_type null"),
            (r#"{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}"#, "is \"R\""),
        ] {
            let error = Cell::of_notebook(json.as_bytes()).unwrap_err();
            assert!(error.message.contains(why), "{error}");
        }
    }

    #[test]
    fn a_prompt_waits_for_what_is_still_open() {
        let open = ["f(1,\n", "[\n\n", "s = '''a\n\n", "f'''{1}\n", "1 + \\\n", "if a:  # so\n"];
        for lines in open.into_iter().chain(["def f():\n  a\n", "@cache\n", "%%bash\nls\n"]) {
            assert!(Cell::is_unfinished(&python(""), lines), "{lines:?}");
        }
        let done = ["\n", "a = {1: 2}\n", "'a\n", "1 +\n", ")\n", "if a:\n  b\n\n", "!ls (\n"];
        for lines in done.into_iter().chain(["%%bash\nls\n\n", "if a: b\n", "# if a:\n"]) {
            assert!(!Cell::is_unfinished(&python(""), lines), "{lines:?}");
        }
    }
}
