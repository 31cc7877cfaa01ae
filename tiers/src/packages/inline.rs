//! The dependencies that a script names in its own header, as PEP 723 describes.

use serde::Deserialize;

use super::Packages;
use crate::{Error, Result};

const OPENING: &str = "# /// script";
const CLOSING: &str = "# ///";

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    dependencies: Vec<String>,
}

impl Packages {
    /// Adds the dependencies in a Python script's `# /// script` block, if it has one.
    pub fn add_inline(&mut self, source: &[u8]) -> Result<()> {
        let Some((line, text)) = block(&String::from_utf8_lossy(source)) else { return Ok(()) };
        let metadata: Metadata = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = line + before.matches('\n').count();
            let why = error.message();
            Error::denied(format!("the script's metadata is malformed at line {line}: {why}"))
                .hint("it must be TOML, such as: # dependencies = [\"requests\"]")
        })?;
        self.pip.extend(metadata.dependencies);
        Ok(())
    }
}

/// Returns the first line number and the text of the metadata block, unless it is never closed.
fn block(source: &str) -> Option<(usize, String)> {
    let mut lines = source.trim_start_matches('\u{feff}').lines().map(str::trim_end);
    let before = lines.position(|line| line == OPENING)?;
    let comments: Vec<_> =
        lines.take_while(|line| *line == "#" || line.starts_with("# ")).collect();
    // The last closing line counts, unless another block opens before it.
    let own = comments.split(|line| line.starts_with("# /// ")).next()?;
    let inside = &own[..own.iter().rposition(|line| *line == CLOSING)?];
    let text = inside.iter().map(|line| format!("{}\n", line.get(2..).unwrap_or_default()));
    Some((before + 2, text.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dependencies(source: &str) -> Result<Vec<String>> {
        let mut packages = Packages::default();
        packages.add_inline(source.as_bytes()).map(|()| packages.pip)
    }

    #[test]
    fn a_closed_block_gives_its_dependencies() {
        let block = "# /// script\r\n# dependencies = [\r\n#   'a<3',\r\n#\r\n# ]\r\n# ///";
        for source in [format!("\u{feff}{block}"), format!("#!x\n{block}\n# /// y\n# !\n# ///\n1")]
        {
            assert_eq!(dependencies(&source).unwrap(), ["a<3"]);
        }
        for source in ["", "# /// script\n# dependencies = ['a']\n", "# /// script\n# ///"] {
            assert!(dependencies(source).unwrap().is_empty());
        }
    }

    #[test]
    fn a_malformed_block_is_refused_with_its_line() {
        let error =
            dependencies("\n# /// script\n# a = 1\n# dependencies = 'a'\n# ///").unwrap_err();
        assert!(error.message.contains("at line 4"), "{error}");
    }
}
