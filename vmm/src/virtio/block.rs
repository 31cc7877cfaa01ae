//! virtio-blk over a raw image.
//!
//! A write is complete once the host's page cache has it. Disks live no longer than their machine,
//! so there is no flush: a guest cannot make the host sync.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};

use super::chain::{self, Chain, Reader, Writer};
use super::queue::Virtqueue;
use super::{Description, Device, DeviceStop};
use crate::error::Call;
use crate::memory::Memory;
use crate::{Disk, Fault};

const SECTOR: u64 = 512;
/// The most data segments in a request. The header and the status take one more segment each.
const DATA_SEGMENTS: u32 = chain::MAX_SEGMENTS - 2;
/// The most bytes in a segment, chosen so that the largest request that a driver may make is an
/// allowed chain.
const SEGMENT_BYTES: u32 = chain::MAX_BYTES / chain::MAX_SEGMENTS;

const HAS_SEGMENT_BYTES: u64 = 1 << 1;
const HAS_DATA_SEGMENTS: u64 = 1 << 2;
const READ_ONLY: u64 = 1 << 5;

const READ: u32 = 0;
const WRITE: u32 = 1;

const OK: u8 = 0;
const IO_ERROR: u8 = 1;
const UNSUPPORTED: u8 = 2;

pub struct Block {
    file: File,
    writable: bool,
    sectors: u64,
}

impl Block {
    pub fn new(Disk { mut file, writable }: Disk) -> crate::Result<Self> {
        let bytes = file.seek(SeekFrom::End(0)).call("finding a disk's size")?;
        Ok(Self { file, writable, sectors: bytes / SECTOR })
    }

    /// Answers a request, and returns how many bytes the answer has.
    fn answer(&self, Chain { mut reader, mut writer, .. }: Chain<'_>) -> Result<usize, Fault> {
        let kind = u32::from_le_bytes(reader.read()?);
        let _reserved: [u8; 4] = reader.read()?;
        let sector = u64::from_le_bytes(reader.read()?);
        let mut status = writer.split_last()?;
        let outcome = |done: Option<()>| done.map_or(IO_ERROR, |()| OK);
        let code = match kind {
            READ => outcome(self.read(sector, &mut writer)),
            WRITE if self.writable => outcome(self.write(sector, &mut reader)),
            WRITE => IO_ERROR,
            _ => UNSUPPORTED,
        };
        status.write(&[code])?;
        Ok(writer.written() + status.written())
    }

    fn read(&self, sector: u64, to: &mut Writer<'_>) -> Option<()> {
        self.transfer(sector, to.remaining(), |offset| to.read_from(&self.file, offset))
    }

    fn write(&self, sector: u64, from: &mut Reader<'_>) -> Option<()> {
        self.transfer(sector, from.remaining(), |offset| from.write_to(&self.file, offset))
    }

    /// Repeats `step` until it has moved `bytes`, if those are whole sectors of the disk. The
    /// host's errors, such as a full disk, are the guest's to handle.
    fn transfer(
        &self,
        sector: u64,
        bytes: usize,
        mut step: impl FnMut(i64) -> io::Result<usize>,
    ) -> Option<()> {
        let bytes = bytes as u64;
        if !bytes.is_multiple_of(SECTOR) || sector.checked_add(bytes / SECTOR)? > self.sectors {
            return None;
        }
        let mut done = 0;
        while done < bytes {
            let offset = i64::try_from(sector * SECTOR + done).ok()?;
            done += step(offset).ok().filter(|moved| *moved > 0)? as u64;
        }
        Some(())
    }
}

impl Device for Block {
    fn describe(&self) -> Description {
        let access = if self.writable { 0 } else { READ_ONLY };
        let limits = [SEGMENT_BYTES, DATA_SEGMENTS].map(u32::to_le_bytes);
        Description {
            name: "block",
            id: 2,
            features: HAS_SEGMENT_BYTES | HAS_DATA_SEGMENTS | access,
            queue_sizes: &[256],
            config: [&self.sectors.to_le_bytes(), limits.as_flattened()].concat(),
        }
    }

    fn serve(&mut self, queues: &mut [Virtqueue], memory: &Memory) -> Result<(), DeviceStop> {
        let [queue] = queues else { return Ok(()) };
        while let Some(chain) = queue.pop(memory)? {
            queue.complete(memory, chain.head, self.answer(chain)?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::NamedTempFile;

    use super::super::driver::Driver;
    use super::*;
    use crate::Stop;

    /// Four sectors, each full of its number, and a part of a fifth.
    fn image() -> Vec<u8> {
        (0..5).flat_map(|sector| [sector; 512]).take(2100).collect()
    }

    /// Returns a disk and its driver. The file is always open for writing, so that only the device
    /// can refuse.
    fn disk(writable: bool) -> (NamedTempFile, Driver) {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, image()).unwrap();
        let block = Block::new(Disk { file: file.reopen().unwrap(), writable }).unwrap();
        (file, Driver::new(block))
    }

    fn header(kind: u32, sector: u64) -> Vec<u8> {
        [u64::from(kind).to_le_bytes(), sector.to_le_bytes()].concat()
    }

    #[test]
    fn requests_work_however_they_are_cut_into_buffers() {
        let (file, mut driver) = disk(true);
        assert_eq!((driver.get(0x100), driver.get(0x104)), (4, 0));
        let write = [header(WRITE, 2), vec![9; 512]].concat();
        assert_eq!(
            driver.request(0, &[&write[..3], &[], &write[3..100], &write[100..]], &[1]),
            [OK]
        );
        let mut expected = image();
        expected[1024..1536].fill(9);
        assert_eq!(fs::read(file).unwrap(), expected);

        for room in [&[1536, 1][..], &[1537], &[7, 0, 1530, 0]] {
            let answer = driver.request(0, &[&header(READ, 1)], room);
            assert_eq!(answer, [&expected[512..2048], &[OK]].concat());
        }
    }

    #[test]
    fn a_read_only_disk_says_so_and_refuses_writes() {
        let (file, mut driver) = disk(false);
        assert_ne!(u64::from(driver.get(0x10)) & READ_ONLY, 0);
        assert_eq!(driver.request(0, &[&header(WRITE, 0), &[9; 512]], &[1]), [IO_ERROR]);
        assert_eq!(fs::read(file).unwrap(), image());
    }

    #[test]
    fn a_write_outside_whole_sectors_of_the_disk_changes_nothing() {
        let (file, mut driver) = disk(true);
        for (sector, bytes) in [(4, 512), (3, 1024), (0, 100), (1 << 55, 512), (u64::MAX, 512)] {
            let answer = driver.request(0, &[&header(WRITE, sector), &vec![9; bytes]], &[1]);
            assert_eq!(answer, [IO_ERROR], "{bytes} bytes at sector {sector}");
        }
        assert_eq!(driver.request(0, &[&header(11, 0)], &[1]), [UNSUPPORTED]);
        assert_eq!(fs::read(file).unwrap(), image());
    }

    #[test]
    fn a_file_that_shrank_gives_an_error_and_no_endless_read() {
        let (file, mut driver) = disk(false);
        file.as_file().set_len(512).unwrap();
        let answer = driver.request(0, &[&header(READ, 0)], &[1024, 1]);
        assert_eq!((answer.len(), driver.last_byte()), (513, IO_ERROR));
    }

    #[test]
    fn a_request_without_a_header_or_a_status_stops_the_machine() {
        for (header, room) in [(&[0; 15][..], &[1][..]), (&[0; 16], &[]), (&[0; 16], &[0])] {
            let (_file, mut driver) = disk(true);
            driver.offer(0, &[header], room);
            let stop = Stop::GuestFault { device: "block", fault: Fault::ShortBuffer };
            assert_eq!(driver.serve(), Some(stop));
        }
    }
}
