//! Reads and writes a job's observations of its `rw` mounts.

use std::io::{self, Read, Write};

use super::decoder::Decoder;
use super::encoder::Encoder;
use super::{KINDS, Result};
use crate::observations::{Observation, Observations};
use crate::stamp::Stamp;

impl<W: Write> Encoder<W> {
    pub(super) fn observations(&mut self, observations: &Observations) -> io::Result<()> {
        self.list(&observations.trees, |out, (root, paths)| {
            out.number(root.0)?;
            out.list(paths, |out, (path, Observation { stamp, has_unread_change })| {
                out.path(path)?;
                out.option(stamp.kind, |out, kind| out.one_of(KINDS, kind))?;
                for number in [stamp.inode, stamp.mode.into(), stamp.size, stamp.links] {
                    out.number(number)?;
                }
                out.time(stamp.modified)?;
                out.time(stamp.changed)?;
                out.flag(*has_unread_change)
            })
        })
    }
}

impl<R: Read> Decoder<R> {
    pub(super) fn observations(&mut self) -> Result<Observations> {
        let observation = |input: &mut Self| {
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
            Ok((path, Observation { stamp, has_unread_change: input.flag()? }))
        };
        let trees = self.list(|input| Ok((input.id()?, input.list(observation)?)))?;
        Ok(Observations { trees, ..Observations::new() })
    }
}
