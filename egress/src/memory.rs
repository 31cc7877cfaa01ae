//! Recent pages, remembered so that a download need not fetch its project's page again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::page::{File, Page};
use crate::route::Project;

const MAX_PAGES: usize = 1024;
/// Some indexes sign their links for a short time only.
const MAX_AGE: Duration = Duration::from_secs(300);

/// The oldest page comes first.
#[derive(Default)]
pub(crate) struct Memory(VecDeque<Remembered>);

struct Remembered {
    project: Project,
    page: Arc<Page>,
    weight: usize,
    fetched: Instant,
}

impl Memory {
    pub fn recall(&self, project: &Project) -> Option<Arc<Page>> {
        let known = self.0.iter().find(|known| known.project == *project)?;
        (known.fetched.elapsed() < MAX_AGE).then(|| known.page.clone())
    }

    pub fn forget(&mut self, project: &Project) {
        self.0.retain(|known| known.project != *project);
    }

    pub fn remember(&mut self, project: &Project, page: Arc<Page>, max_bytes: usize) {
        self.forget(project);
        let weight = page.files.iter().map(File::weight).sum();
        if weight > max_bytes {
            return;
        }
        self.0.push_back(Remembered {
            project: project.clone(),
            page,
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
