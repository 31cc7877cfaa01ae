//! The languages that rung runs.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use utoipa::ToSchema;

/// The language of a job or a cell.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    /// Python.
    #[default]
    #[strum(to_string = "python", serialize = "py")]
    Python,
    /// JavaScript.
    #[serde(rename = "js", alias = "javascript")]
    #[strum(to_string = "js", serialize = "javascript")]
    JavaScript,
    /// TypeScript, whose types are stripped and not checked.
    #[serde(rename = "ts", alias = "typescript")]
    #[strum(to_string = "ts", serialize = "typescript")]
    TypeScript,
    /// A bash script.
    #[strum(to_string = "bash", serialize = "sh")]
    Bash,
    /// A program that is compiled for WASI.
    #[strum(to_string = "wasi", serialize = "wasm")]
    Wasi,
}

impl Language {
    /// Returns the name in requests and in `--lang`, such as `js`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the unabbreviated name in lower case, such as `javascript`.
    pub fn long_name(self) -> &'static str {
        match self {
            Self::JavaScript => "javascript",
            Self::TypeScript => "typescript",
            Self::Python | Self::Bash | Self::Wasi => self.as_str(),
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn both_names_are_read_from_text_and_from_json() {
        for language in Language::iter() {
            assert_eq!(serde_json::to_value(language).unwrap(), language.as_str());
            for name in [language.as_str(), language.long_name()] {
                assert_eq!(name.parse(), Ok(language));
                assert_eq!(serde_json::from_value::<Language>(name.into()).unwrap(), language);
            }
        }
    }
}
