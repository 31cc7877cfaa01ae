//! What a job has seen of its `rw` mounts, in a stream.

use std::io::{self, Read, Write};

use super::decoder::Decoder;
use super::encoder::Encoder;
use super::{KINDS, Result};
use crate::sightings::{Sighting, Sightings};
use crate::stamp::Stamp;

impl<W: Write> Encoder<W> {
    pub(super) fn sightings(&mut self, sightings: &Sightings) -> io::Result<()> {
        self.list(&sightings.trees, |out, (top, paths)| {
            out.number(top.0)?;
            out.list(paths, |out, (path, Sighting { stamp, is_unread_news })| {
                out.path(path)?;
                out.option(stamp.kind, |out, kind| out.one_of(KINDS, kind))?;
                for number in [stamp.inode, stamp.mode.into(), stamp.size, stamp.links] {
                    out.number(number)?;
                }
                out.time(stamp.modified)?;
                out.time(stamp.changed)?;
                out.flag(*is_unread_news)
            })
        })
    }
}

impl<R: Read> Decoder<R> {
    pub(super) fn sightings(&mut self) -> Result<Sightings> {
        let sighting = |input: &mut Self| {
            let path = input.path()?;
            let stamp = Stamp {
                kind: input.option(|input| input.one_of(&KINDS))?,
                inode: input.number()?,
                mode: input.mode()?,
                size: input.number()?,
                links: input.number()?,
                modified: input.time()?,
                changed: input.time()?,
            };
            Ok((path, Sighting { stamp, is_unread_news: input.flag()? }))
        };
        let trees = self.list(|input| Ok((input.id()?, input.list(sighting)?)))?;
        Ok(Sightings { trees, ..Sightings::new() })
    }
}
