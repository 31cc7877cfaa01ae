//! A cache of recent pages, so that a download need not fetch its package's page again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::listing::Listing;
use crate::package::Package;

const MAX_PAGES: usize = 4096;
/// How long a page is cached. Some servers sign their links for a short time only.
const MAX_AGE: Duration = Duration::from_secs(300);

/// The cached pages, oldest first.
#[derive(Default)]
pub(crate) struct PageCache(VecDeque<CachedPage>);

struct CachedPage {
    package: Package,
    listing: Arc<Listing>,
    weight: usize,
    fetched: Instant,
}

impl PageCache {
    pub fn get(&self, package: &Package) -> Option<Arc<Listing>> {
        let known = self.0.iter().find(|known| known.package == *package)?;
        (known.fetched.elapsed() < MAX_AGE).then(|| known.listing.clone())
    }

    pub fn remove(&mut self, package: &Package) {
        self.0.retain(|known| known.package != *package);
    }

    pub fn insert(&mut self, package: &Package, listing: Arc<Listing>, max_bytes: usize) {
        self.remove(package);
        let weight = listing.weight();
        if weight > max_bytes {
            return;
        }
        self.0.push_back(CachedPage {
            package: package.clone(),
            listing,
            weight,
            fetched: Instant::now(),
        });
        let mut total: usize = self.0.iter().map(|known| known.weight).sum();
        while (total > max_bytes || self.0.len() > MAX_PAGES)
            && let Some(oldest) = self.0.pop_front()
        {
            total -= oldest.weight;
        }
    }
}
