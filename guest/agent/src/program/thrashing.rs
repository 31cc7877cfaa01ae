//! Telling when a job is out of memory although the kernel does not say so.
//!
//! The kernel kills only when it can reclaim nothing. A program that has filled its limit can still
//! lose its own code from the page cache and read it back, and may crawl on like that for minutes.

use std::time::Duration;

/// How often a running program is looked at.
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

/// With fewer bytes than this for cached files, an interpreter's working code hardly fits.
const LEAST_ROOM: u64 = 4 << 20;
/// That many bytes in pages: reading them back turns the whole cache over.
const MOST_REFAULTS: u64 = LEAST_ROOM / 4096;

/// One look at a cgroup's memory.
pub struct Sample {
    /// The bytes under the limit that are free or can be reclaimed.
    pub room: u64,
    /// How many file pages have been read again after being dropped.
    pub refaulted_pages: u64,
}

impl Sample {
    pub fn is_near_limit(&self) -> bool {
        self.room < LEAST_ROOM
    }
}

/// Follows one program's samples.
#[derive(Default)]
pub struct Watch {
    /// The count of refaulted pages when the program came near its limit.
    refaulted_at_first: Option<u64>,
}

impl Watch {
    pub fn is_thrashing(&mut self, sample: &Sample) -> bool {
        if !sample.is_near_limit() {
            self.refaulted_at_first = None;
            return false;
        }
        let start = *self.refaulted_at_first.get_or_insert(sample.refaulted_pages);
        sample.refaulted_pages.saturating_sub(start) > MOST_REFAULTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The index of the first sample, given as MiB of room and refaults, that is called thrashing.
    fn verdict(samples: &[(u64, u64)]) -> Option<usize> {
        let mut watch = Watch::default();
        samples.iter().position(|&(mib, refaulted_pages)| {
            watch.is_thrashing(&Sample { room: mib << 20, refaulted_pages })
        })
    }

    #[test]
    fn rereading_files_with_no_room_to_keep_them_is_thrashing() {
        assert_eq!(verdict(&[(50, 0), (1, 5000), (1, 5600), (1, 6200)]), Some(3));
    }

    #[test]
    fn sitting_at_the_limit_is_not() {
        assert_eq!(verdict(&[(1, 9000), (0, 9000), (1, 9100)]), None);
    }

    #[test]
    fn rereading_a_file_larger_than_memory_is_not() {
        assert_eq!(verdict(&[(400, 0), (400, 100_000), (400, 200_000)]), None);
    }

    #[test]
    fn freeing_memory_starts_the_count_again() {
        assert_eq!(verdict(&[(1, 0), (1, 900), (50, 0), (1, 2000), (1, 2900)]), None);
    }
}
