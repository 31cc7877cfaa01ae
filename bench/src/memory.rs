//! What a process and its descendants take of the host's memory.

use std::fs;

/// Returns a process tree's anonymous and shared pages and page tables, in MiB. Clean pages of
/// files are not counted.
pub fn of_process_tree(ancestor: u32) -> f64 {
    let mut pending = vec![ancestor];
    let mut kib = 0.0;
    while let Some(id) = pending.pop() {
        let read = |name| fs::read_to_string(format!("/proc/{id}/{name}")).unwrap_or_default();
        let status = read("status");
        let shares = read("smaps_rollup");
        // A page that several of them map counts once, unless the process forbids that look.
        let pages = sum(&shares, &["Pss_Anon:", "Pss_Shmem:"])
            .or_else(|| sum(&status, &["RssAnon:", "RssShmem:"]));
        kib += pages.unwrap_or_default() + sum(&status, &["VmPTE:"]).unwrap_or_default();
        for thread in fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            pending.extend(children.split_whitespace().flat_map(str::parse::<u32>));
        }
    }
    kib / 1024.0
}

/// Returns whether the kernel lists each thread's children.
pub fn is_measurable() -> bool {
    fs::exists("/proc/thread-self/children").unwrap_or(false)
}

/// Returns the sum of these fields of a file in `/proc`, if it has them all.
pub fn sum(text: &str, fields: &[&str]) -> Option<f64> {
    let value = |field: &&str| {
        let rest = text.lines().find_map(|line| line.strip_prefix(field))?;
        rest.split_whitespace().next()?.parse::<f64>().ok()
    };
    fields.iter().map(value).sum()
}
