//! Finding out from `/proc` whose process has opened a connection to the gateway.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use rung_wire::Caller;
use rung_wire::layout::GATEWAY_PORT;

use crate::program::Sandbox;
use crate::program::proc_watch::Stat;

/// Returns who has connected from the loopback `port`, or `None` if that is unknown or cannot matter.
pub fn find(sandbox: &Sandbox, port: u16) -> Option<Caller> {
    if !sandbox.contexts.has_further() && sandbox.commands.count_running() == 0 {
        return None;
    }
    let ids = sandbox.limiter.all_processes().ok()?;
    let processes: BTreeMap<_, _> =
        ids.into_iter().filter_map(|id| Some((id, Stat::read(id)?))).collect();
    let interpreters = sandbox.contexts.interpreters();
    let owner = |id: &i32| owner(*id, &processes, &interpreters);

    // The kernel takes milliseconds to list its sockets.
    let first = owner(processes.keys().next()?);
    if processes.keys().all(|id| owner(id) == first) {
        return first;
    }
    let socket = format!("socket:[{}]", inode_of(port)?);
    owner(processes.keys().find(|id| has_open(**id, Path::new(&socket)))?)
}

/// Returns the caller of the interpreter that the process `id` is, descends from or shares a session
/// with. `interpreters` has the caller that each one stands for, by its process id.
fn owner(
    id: i32,
    processes: &BTreeMap<i32, Stat>,
    interpreters: &BTreeMap<i32, Option<Caller>>,
) -> Option<Caller> {
    let lineage = std::iter::successors(processes.get(&id), |child| processes.get(&child.parent));
    // Ids that are reused during the listing could make a circle.
    let mut leaders = lineage.take(processes.len()).flat_map(|stat| [stat.id, stat.session]);
    leaders.find_map(|leader| interpreters.get(&leader)).cloned().unwrap_or(Some(Caller::Other))
}

/// Returns the inode of the socket that is connected from `port` to the gateway.
fn inode_of(port: u16) -> Option<u64> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    let mut rows = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    rows.find_map(|row| inode_in(&row, port))
}

/// Returns the inode in a row of `/proc/net/tcp`, if its socket leads from `port` to the gateway.
fn inode_in(row: &str, port: u16) -> Option<u64> {
    let fields: Vec<_> = row.split_whitespace().collect();
    let port_in =
        |place: usize| u16::from_str_radix(fields.get(place)?.split_once(':')?.1, 16).ok();
    let inode = fields.get(9)?.parse().ok()?;
    (port_in(1)? == port && port_in(2)? == GATEWAY_PORT && inode != 0).then_some(inode)
}

/// Only the links' text is read, since `stat` on one could call on the workspace.
fn has_open(process: i32, target: &Path) -> bool {
    let mut descriptors =
        fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    descriptors.any(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|link| link == target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_belongs_to_the_interpreter_that_started_it() {
        let python = Some(Caller::Context("python".into()));
        let interpreters = BTreeMap::from([(10, python.clone()), (20, None)]);
        let table = [
            (10, 1, 10, python.clone()),
            (11, 10, 11, python.clone()),
            (12, 1, 10, python),
            (21, 20, 20, None),
            (30, 1, 30, Some(Caller::Other)),
            (31, 31, 31, Some(Caller::Other)),
        ];
        let processes = table
            .iter()
            .map(|&(id, parent, session, _)| (id, Stat { id, parent, session, ..Stat::default() }))
            .collect();
        for (id, _, _, caller) in table {
            assert_eq!(owner(id, &processes, &interpreters), caller, "{id}");
        }
    }

    #[test]
    fn only_the_callers_end_of_a_connection_is_found() {
        let row = |from: u16, to: u16, inode: u64| {
            format!("1: 0100007F:{from:04X} 0100007F:{to:04X} 01 0:0 00:0 0 1000 0 {inode} 1")
        };
        assert_eq!(inode_in(&row(5000, GATEWAY_PORT, 77), 5000), Some(77));
        assert_eq!(inode_in(&row(GATEWAY_PORT, 5000, 78), 5000), None);
        assert_eq!(inode_in(&row(5000, 80, 79), 5000), None);
        assert_eq!(inode_in(&row(5000, GATEWAY_PORT, 0), 5000), None);
    }
}
