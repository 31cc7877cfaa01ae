//! JavaScript packages, from an npm registry.

mod host;
mod name;
mod npmrc;
mod packument;
mod tags;

pub(crate) use host::locate;
pub(crate) use name::{Name, route, tarball_route};
pub(crate) use npmrc::settings_in;
pub(crate) use packument::{ABBREVIATED, read, request};
