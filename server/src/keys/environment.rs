//! The environment variables that keys' policies draw on.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// A copy of the server's environment variables, for the secrets that a key's policy names.
#[derive(Clone, Default)]
pub struct Environment(HashMap<OsString, OsString>);

impl Environment {
    /// Copies this process's environment variables. Only `main` should call it.
    pub fn of_process() -> Self {
        Self(std::env::vars_os().collect())
    }

    pub(super) fn secret(&self, name: &str) -> Option<&[u8]> {
        self.0.get(OsStr::new(name)).map(|value| value.as_encoded_bytes())
    }

    /// Returns the audit log of keys whose policy names none.
    pub(super) fn audit_log(&self) -> Option<PathBuf> {
        self.0.get(OsStr::new("RUNG_AUDIT")).filter(|path| !path.is_empty()).map(Into::into)
    }
}
