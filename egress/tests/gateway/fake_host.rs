//! A host whose only programs are `pip.sh` and `npm.sh`, as `pip` and `npm`.

use std::path::PathBuf;

use rung_egress::{Gateway, Settings};
use tempfile::TempDir;

/// `name:p@ss`, as Basic authentication sends it.
pub const BASIC: &str = "authorization: Basic bmFtZTpwQHNz\r\n";

pub fn with_password(url: &str) -> String {
    url.replace("://", "://name:p%40ss@")
}

/// A fake host, whose folder is both its `PATH` and its `HOME`.
pub struct Host(TempDir);

impl Host {
    pub fn new() -> Self {
        let host = Self(TempDir::new().unwrap());
        for tool in ["pip", "npm"] {
            let script = format!("{}/tests/gateway/{tool}.sh", env!("CARGO_MANIFEST_DIR"));
            std::os::unix::fs::symlink(script, host.path(tool)).unwrap();
        }
        host
    }

    pub fn settings(&self, variables: &[(&str, &str)]) -> Settings {
        let folder = self.0.path().to_str().unwrap();
        let always = [("PATH", folder), ("HOME", folder), ("PYTHONPATH", ".")];
        Settings::from_vars(always.iter().chain(variables).copied())
    }

    pub fn gateway(&self, variables: &[(&str, &str)]) -> Gateway {
        Gateway::new(self.settings(variables))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, contents: &str) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name).display().to_string()
    }
}
