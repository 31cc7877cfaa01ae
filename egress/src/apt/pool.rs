//! The package files that a mirror's index lists, so that a job cannot send it a path of its own
//! making.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use rung_store::SUITE;

use super::archive::{Archive, RELEASES};
use super::item::{INDEXES, Item};
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, run_blocking};
use crate::upstream::Upstream;

/// The largest size of the index, both compressed and not.
const MAX_INDEX: usize = 256 << 20;
/// How old the list must be before a file that it lacks has it fetched again.
const MAX_AGE: Duration = Duration::from_secs(300);

/// The paths in a mirror's pool, for each of [`RELEASES`] once a job has needed them.
#[derive(Default)]
pub(crate) struct PoolIndex([ReleaseIndex; RELEASES.len()]);

#[derive(Default)]
struct ReleaseIndex {
    paths: HashSet<String>,
    fetched: Option<Instant>,
}

impl PoolIndex {
    pub async fn lists(
        &mut self,
        upstream: &Upstream,
        archive: Archive,
        item: &Item,
    ) -> Result<bool, Failure> {
        let path = item.path(archive).replace("%2b", "+");
        if self.0.iter().any(|index| index.paths.contains(&path)) {
            return Ok(true);
        }
        for (release, index) in RELEASES.into_iter().zip(&mut self.0) {
            if index.fetched.is_none_or(|fetched| fetched.elapsed() > MAX_AGE) {
                index.paths = fetch(upstream, archive, release).await?;
                index.fetched = Some(Instant::now());
            }
            if index.paths.contains(&path) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

async fn fetch(
    upstream: &Upstream,
    archive: Archive,
    release: &'static str,
) -> Result<HashSet<String>, Failure> {
    let unusable = |why: &str| {
        Failure::new(format!("the Debian mirror's index {why}"), Ecosystem::Apt.set_address())
    };
    for name in INDEXES {
        // The amd64 index also lists the packages that are for every architecture.
        let index = Item::Index { release, architecture: "amd64", name };
        let Some(download) = upstream.debian_file(archive, &index).await? else { continue };
        let body = Limited::new(download, MAX_INDEX).collect().await;
        let body = body.map_err(|error| unusable(&format!("cannot be fetched: {error}")))?;
        return run_blocking(move || {
            let text = unpack(name, &body.to_bytes())
                .map_err(|_| unusable("is damaged, or over 256 MiB"))?;
            let text = String::from_utf8_lossy(&text);
            let paths = text.lines().filter_map(|line| line.strip_prefix("Filename: "));
            Ok(paths.map(str::to_owned).collect())
        })
        .await;
    }
    // A mirror need not have the earlier release.
    if release == SUITE { Err(unusable("is missing")) } else { Ok(HashSet::new()) }
}

fn unpack(name: &str, mut bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut text = Bounded(Vec::new());
    if name.ends_with(".xz") {
        lzma_rs::xz_decompress(&mut bytes, &mut text).map_err(|_| io::ErrorKind::InvalidData)?;
    } else if name.ends_with(".gz") {
        io::copy(flate2::read::MultiGzDecoder::new(bytes).by_ref(), &mut text)?;
    } else {
        text.write_all(bytes)?;
    }
    Ok(text.0)
}

/// Bytes in memory, up to [`MAX_INDEX`].
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_INDEX {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
