//! A fuzzer's bytes as requests. Names and ids come from small sets, so that most requests meet.

use rung_wire::file::{AttrChange, Kind, NodeId, Place, Request, Timestamp};

pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    /// Returns the next byte, or zero once the bytes have run out.
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[usize::from(self.byte()) % all.len()]
    }

    fn option<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.byte() % 2 == 1).then(|| make(self))
    }

    fn number(&mut self) -> u64 {
        let edges = [0, 0, 0, 4096, 4096, 8192, 1 << 30, (1 << 44) - 4096, 1 << 63];
        self.pick::<u64>(&edges).wrapping_add_signed(self.pick(&[0, 0, 1, -1, 100, 3000]))
    }

    /// Returns a mode with which the owner may read, or only root could read back what was applied.
    fn mode(&mut self) -> u16 {
        self.pick(&[0o644, 0o755, 0o400, 0o6777, u16::MAX])
    }

    fn node(&mut self, known: &[NodeId]) -> NodeId {
        match usize::from(self.byte()) {
            choice @ ..80 => NodeId([1, 1, 1, 2, 3, 4, 4, 5][choice % 8]),
            choice @ ..240 => known[known.len() - 1 - choice % known.len().min(16)],
            _ => NodeId(self.number()),
        }
    }

    fn name(&mut self) -> Vec<u8> {
        let odd = ["", ".", "..", "../victim", "../..", "a/b", "a/..", "\0", "/", "m", "given"];
        match self.byte() {
            choice @ ..190 => vec![b'a' + choice % 5],
            190..200 => self.pick(&[".env", ".env", ".ssh"]).into(),
            200..250 => self.pick(&odd).into(),
            choice => vec![0xff; usize::from(choice) + 1],
        }
    }

    fn place(&mut self, known: &[NodeId]) -> Place {
        Place { parent: self.node(known), name: self.name() }
    }

    /// Returns the next request. `known` is not empty, and ends with the nodes that were used last.
    pub fn request(&mut self, known: &[NodeId]) -> Request {
        match self.byte() % 20 {
            0 | 1 => Request::Lookup(self.place(known)),
            2 => Request::GetAttr(self.node(known)),
            3 => {
                let time = self.option(|input| Timestamp(input.number().cast_signed()));
                let mode = self.option(Self::mode);
                let size = self.option(Self::number);
                let change = AttrChange { mode, size, accessed: time, modified: time };
                Request::SetAttr(self.node(known), change)
            }
            4 => Request::Create { place: self.place(known), mode: self.mode() },
            5 => Request::MakeDirectory { place: self.place(known), mode: self.mode() },
            6 => Request::Symlink { place: self.place(known), target: self.name() },
            7 => Request::Link { node: self.node(known), place: self.place(known) },
            8 => Request::ReadLink(self.node(known)),
            9 => Request::Unlink(self.place(known)),
            10 => Request::RemoveDirectory(self.place(known)),
            11 | 12 => {
                let from = self.place(known);
                let to = self.place(known);
                Request::Rename { from, to, replace: self.byte() < 200 }
            }
            13 => Request::Open(self.node(known)),
            14 => Request::Close(self.node(known)),
            15 => {
                let length = u32::try_from(self.number()).unwrap_or(u32::MAX);
                Request::Read { node: self.node(known), offset: self.number(), length }
            }
            16 | 17 => {
                let data = vec![self.byte(); self.pick(&[0, 1, 100, 4096, 9000])];
                Request::Write { node: self.node(known), offset: self.option(Self::number), data }
            }
            18 => {
                let kind = self.pick(&[Kind::Fifo, Kind::Socket, Kind::Directory]);
                Request::MakeSpecial { place: self.place(known), kind, mode: self.mode() }
            }
            _ => Request::List { node: self.node(known), cursor: self.number() },
        }
    }
}
