//! Reading the value of one key of a policy file, as its option would take it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use rung_api::TierChoice;
use serde::de::DeserializeOwned;
use toml::de::DeValue;

use super::{VERSION, nearest};
use crate::{TierName, parse_duration};

/// A value, or what is wrong with it.
pub type Parsed<T> = Result<T, String>;

/// A key's value.
pub struct Value<'a> {
    pub toml: &'a DeValue<'a>,
    /// The folder that a relative path starts from.
    pub folder: &'a Path,
}

impl<'a> Value<'a> {
    fn inner(&self, toml: &'a DeValue<'a>) -> Self {
        Self { toml, folder: self.folder }
    }

    /// Returns the value as it would be written after its option.
    fn text(&self) -> Parsed<String> {
        match self.toml {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .map_err(|error| error.to_string()),
            DeValue::Float(number) => Ok(number.as_str().into()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            other => Err(format!("expected one value, and not a whole {}", other.type_str())),
        }
    }

    pub fn one<T: FromStr<Err: Display>>(&self) -> Parsed<T> {
        let text = self.text()?;
        text.parse().map_err(|why| format!("{text:?} will not do: {why}"))
    }

    pub fn word<T: DeserializeOwned>(&self) -> Parsed<T> {
        serde_json::from_value(self.text()?.into()).map_err(|why| why.to_string())
    }

    /// Reads a list, or a value that stands for a list of one.
    fn each<T>(&self, read: impl Fn(&Value<'_>) -> Parsed<T>) -> Parsed<Vec<T>> {
        match self.toml {
            DeValue::Array(all) => {
                all.iter().map(|item| read(&self.inner(item.get_ref()))).collect()
            }
            _ => read(self).map(|only| vec![only]),
        }
    }

    pub fn many<T: FromStr<Err: Display>>(&self) -> Parsed<Vec<T>> {
        self.each(|item| item.one())
    }

    /// Reads a list of texts, each of which must parse as `T`.
    pub fn texts_of<T: FromStr<Err: Display>>(&self) -> Parsed<Vec<String>> {
        self.many::<T>()?;
        self.many()
    }

    pub fn path(&self) -> Parsed<PathBuf> {
        let text = self.text()?;
        match (text.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => Ok(home.join(rest)),
            _ if text.is_empty() => Err("the path is empty".into()),
            _ => Ok(self.folder.join(text)),
        }
    }

    pub fn paths(&self) -> Parsed<Vec<PathBuf>> {
        self.each(|item| item.path())
    }

    pub fn time(&self) -> Parsed<Duration> {
        Ok(parse_duration(&self.text()?)?)
    }

    pub fn tier(&self) -> Parsed<TierChoice> {
        if self.text()? == "auto" {
            Ok(TierChoice::Auto)
        } else {
            self.word().map(TierChoice::Pinned)
        }
    }

    pub fn native(&self) -> Parsed<TierName> {
        let tier = Some(self.word()?).filter(|tier| *tier != TierName::Wasm);
        Ok(tier.ok_or("expected vm, gvisor or process")?)
    }

    /// Reads a table, or a list of `K=V`.
    pub fn variables(&self) -> Parsed<Vec<(String, String)>> {
        let DeValue::Table(table) = self.toml else {
            return self.each(|item| {
                let pair =
                    item.text()?.split_once('=').map(|(name, value)| (name.into(), value.into()));
                Ok(pair.ok_or("expected NAME=VALUE")?)
            });
        };
        let pairs = table.iter().map(|(name, value)| (name.get_ref(), value.get_ref()));
        pairs
            .map(|(name, value)| {
                if nearest(&name.replace('_', "-"), 0.93).is_some() {
                    // Otherwise a limit that follows the table would silently become a variable.
                    Err(format!("{name} looks like a setting: move it above the line [env]"))
                } else {
                    Ok((name.to_string(), self.inner(value).text()?))
                }
            })
            .collect()
    }

    pub fn version(&self) -> Parsed<()> {
        match self.one()? {
            VERSION => Ok(()),
            other => Err(format!("this rung reads version {VERSION}, and not {other}")),
        }
    }
}
