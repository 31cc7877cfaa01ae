//! Between FUSE's types and the channel's.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{FileAttr, FileType, INodeNo, TimeOrNow};
use rung_wire::MAX_CHUNK;
use rung_wire::file::{Attr, Kind, NodeId, Timestamp};
use rung_wire::layout::USER_ID;

/// The size of transfer that suits the workspace. Programs size their buffers by it.
#[expect(clippy::cast_possible_truncation, reason = "it is 128 KiB")]
pub const TRANSFER: u32 = MAX_CHUNK as u32;

/// The listing offsets that `.` and `..` take up, ahead of the host's cursors.
pub const DOTS: u64 = 2;

pub fn permissions(mode: u32) -> u16 {
    (mode & 0o7777) as u16
}

pub fn file_type(kind: Kind) -> FileType {
    match kind {
        Kind::File => FileType::RegularFile,
        Kind::Directory => FileType::Directory,
        Kind::Symlink => FileType::Symlink,
        Kind::Fifo => FileType::NamedPipe,
        Kind::Socket => FileType::Socket,
    }
}

pub fn file_attr(attr: &Attr) -> FileAttr {
    FileAttr {
        ino: INodeNo(attr.node.0),
        size: attr.size,
        blocks: attr.size.div_ceil(512),
        atime: system_time(attr.accessed),
        mtime: system_time(attr.modified),
        ctime: system_time(attr.changed),
        crtime: UNIX_EPOCH,
        kind: file_type(attr.kind),
        perm: attr.mode,
        nlink: attr.links,
        uid: USER_ID,
        gid: USER_ID,
        rdev: 0,
        blksize: TRANSFER,
        flags: 0,
    }
}

/// What a lookup finds where nothing is. Unlike an error, the kernel caches it.
pub const ABSENT: Attr = Attr {
    node: NodeId(0),
    root: NodeId(0),
    kind: Kind::File,
    mode: 0,
    links: 0,
    size: 0,
    accessed: Timestamp(0),
    modified: Timestamp(0),
    changed: Timestamp(0),
};

/// A time out of range becomes the nearest one in range, as on a disk.
pub fn timestamp(time: TimeOrNow) -> Timestamp {
    let time = match time {
        TimeOrNow::SpecificTime(time) => time,
        TimeOrNow::Now => SystemTime::now(),
    };
    let nanoseconds = |span: Duration| i64::try_from(span.as_nanos()).unwrap_or(i64::MAX);
    Timestamp(match time.duration_since(UNIX_EPOCH) {
        Ok(after) => nanoseconds(after),
        Err(before) => -nanoseconds(before.duration()),
    })
}

fn system_time(Timestamp(nanoseconds): Timestamp) -> SystemTime {
    let span = Duration::from_nanos(nanoseconds.unsigned_abs());
    if nanoseconds < 0 { UNIX_EPOCH - span } else { UNIX_EPOCH + span }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_on_both_sides_of_the_epoch_survive_a_round_trip() {
        for time in [0, 1, -1, -1_500_000_000, 1_700_000_000_123_456_789, i64::MAX].map(Timestamp) {
            assert_eq!(timestamp(TimeOrNow::SpecificTime(system_time(time))), time);
        }
    }

    #[test]
    fn a_far_time_is_clamped() {
        let span = Duration::from_secs(1 << 40);
        assert_eq!(timestamp(TimeOrNow::SpecificTime(UNIX_EPOCH + span)), Timestamp(i64::MAX));
        assert_eq!(timestamp(TimeOrNow::SpecificTime(UNIX_EPOCH - span)), Timestamp(-i64::MAX));
    }

    #[test]
    fn a_mode_loses_its_file_type_and_nothing_else() {
        assert_eq!(permissions(libc::S_IFDIR | 0o7751), 0o7751);
    }
}
