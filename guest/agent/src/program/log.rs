//! A command's latest output. It waits for the slowest reader, and with none drops its oldest.

use std::collections::{BTreeMap, VecDeque};

use rung_wire::Ending;
use rung_wire::agent::{Output, Report};
use tokio::sync::watch;

/// The room for one command's pieces.
const KEPT: usize = 512 << 10;
/// Small writes are joined up to this size.
const PIECE: usize = 32 << 10;

#[derive(Clone, Default)]
pub struct Log(watch::Sender<State>);

#[derive(Default)]
struct State {
    pieces: VecDeque<Output>,
    room_used: usize,
    end: u64,
    /// How far each reader has got.
    readers: BTreeMap<u64, u64>,
    ending: Option<Ending>,
}

pub struct Reader {
    log: Log,
    pid: u32,
    key: u64,
    position: u64,
}

fn end_of(piece: &Output) -> u64 {
    piece.position + piece.bytes.len() as u64
}

impl State {
    fn trim(&mut self) {
        let slowest = self.readers.values().min().copied().unwrap_or(u64::MAX);
        while self.room_used > KEPT
            && let Some(piece) = self.pieces.pop_front_if(|piece| end_of(piece) <= slowest)
        {
            self.room_used -= size_of::<Output>() + piece.bytes.len();
        }
    }
}

impl Log {
    /// Adds output, and waits until there is room for more.
    pub async fn add(&self, is_stderr: bool, bytes: &[u8]) {
        self.0.send_modify(|state| {
            match state.pieces.back_mut() {
                Some(last) if last.is_stderr == is_stderr && last.bytes.len() < PIECE => {
                    last.bytes.extend(bytes);
                }
                _ => {
                    let position = state.end;
                    state.pieces.push_back(Output { position, is_stderr, bytes: bytes.into() });
                    state.room_used += size_of::<Output>();
                }
            }
            state.room_used += bytes.len();
            state.end += bytes.len() as u64;
            state.trim();
        });
        let _ = self.0.subscribe().wait_for(|state| state.room_used <= KEPT).await;
    }

    pub fn end(&self, ending: Ending) {
        self.0.send_modify(|state| state.ending = Some(ending));
    }

    pub fn ending(&self) -> Option<Ending> {
        self.0.borrow().ending.clone()
    }

    /// Reads from `from`, or the oldest that is kept; or else from now.
    pub fn read(&self, pid: u32, from: Option<u64>) -> Reader {
        let mut key = 0;
        let mut position = 0;
        self.0.send_modify(|state| {
            let oldest = state.pieces.front().map_or(state.end, |piece| piece.position);
            position = from.unwrap_or(state.end).clamp(oldest, state.end);
            key = state.readers.last_key_value().map_or(0, |(last, _)| last + 1);
            state.readers.insert(key, position);
        });
        Reader { log: self.clone(), pid, key, position }
    }
}

impl Reader {
    pub fn start(&self) -> Report {
        Report::Started(self.pid, self.position)
    }

    /// The next output, or else the ending.
    pub async fn next(&mut self) -> Report {
        let Self { log: Log(log), key, position, .. } = self;
        let _ =
            log.subscribe().wait_for(|state| state.end > *position || state.ending.is_some()).await;
        let mut report = Report::Done;
        log.send_modify(|state| {
            let at = state.pieces.partition_point(|piece| end_of(piece) <= *position);
            report = match state.pieces.get(at) {
                Some(piece) => {
                    let seen = usize::try_from(*position - piece.position).unwrap_or(0);
                    let position = std::mem::replace(position, end_of(piece));
                    Report::Output(Output { position, bytes: piece.bytes[seen..].into(), ..*piece })
                }
                None => Report::Exited(state.ending.clone().unwrap_or(Ending::Stopped)),
            };
            state.readers.insert(*key, *position);
            state.trim();
        });
        report
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.log.0.send_modify(|state| {
            state.readers.remove(&self.key);
            state.trim();
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn rest(mut reader: Reader) -> Vec<u8> {
        let mut all = Vec::new();
        while let Report::Output(piece) = reader.next().await {
            all.extend(piece.bytes);
        }
        all
    }

    #[tokio::test]
    async fn a_reader_loses_nothing_and_a_late_one_is_told_where_it_starts() {
        let log = Log::default();
        let sent = (0..=250).cycle().take(4 * KEPT).collect::<Vec<u8>>();
        let reader = log.read(7, Some(0));
        let write = async {
            for (index, piece) in sent.chunks(1000).enumerate() {
                log.add(index % 7 == 0, piece).await;
            }
            log.end(Ending::Code(0));
        };
        assert!(tokio::join!(write, rest(reader)).1 == sent);

        let late = log.read(7, Some(0));
        let Report::Started(7, position) = late.start() else { unreachable!() };
        assert!(position >= 3 * KEPT as u64);
        assert!(rest(late).await == sent[usize::try_from(position).unwrap()..]);
        assert_eq!(rest(log.read(7, Some(sent.len() as u64 - 2))).await, sent[sent.len() - 2..]);
        assert_eq!(rest(log.read(7, None)).await, b"");
    }
}
