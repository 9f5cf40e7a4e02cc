//! Writes a checkpoint and reads one, a frame at a time, so that its size has no limit.

use std::io::{self, Write};
use std::path::Path;

use super::Part;
use super::directory::{Position, Version};
use super::format::frames::{self, Frames};
use super::format::restore::Restored;
use super::format::{save, v1, v2};
use crate::Error;
use crate::ledger::saved::SavedLedger;

/// A frame takes records until it has this many bytes.
pub(super) const FRAME_BYTES: usize = 1 << 20;

/// Writes `ledger` and `parts`; the journal of `generation` follows them.
pub(super) fn write(
    file: &mut impl Write,
    generation: u64,
    ledger: &SavedLedger,
    parts: &[Part],
) -> io::Result<()> {
    let (mut records, mut bytes) = (save::records(ledger, parts).peekable(), Vec::new());
    frames::write(&mut bytes, |body| {
        minicbor::encode(v2::Header { generation }, body).map_err(io::Error::other)
    })?;
    while records.peek().is_some() {
        frames::write(&mut bytes, |body| {
            while let Some(record) = records.next_if(|_| body.len() < FRAME_BYTES) {
                minicbor::encode(record, &mut *body).map_err(io::Error::other)?;
            }
            Ok(())
        })?;
        file.write_all(&bytes)?;
        bytes.clear();
    }
    Ok(())
}

/// The committed checkpoint, of which only the header has been read.
pub(super) struct Checkpoint {
    pub position: Position,
    /// `None` before the first checkpoint.
    frames: Option<Frames>,
}

impl Checkpoint {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let version = Version::of(root)?;
        let mut frames = Frames::open(&version.checkpoint(root))?;
        let header = |body: &[u8]| match version {
            Version::V1 => Ok(postcard::from_bytes::<v1::Header>(body)?),
            Version::V2 => Ok(minicbor::decode::<v2::Header>(body)?.generation),
        };
        let generation = match &mut frames {
            Some(frames) => frames.next(header)?.ok_or_else(|| cut_short(frames))?,
            None => 0,
        };
        Ok(Self { position: Position { version, generation }, frames })
    }

    pub fn read(self) -> Result<Restored, Error> {
        let mut restored = Restored::default();
        let Some(mut frames) = self.frames else { return Ok(restored) };
        while !restored.is_whole {
            let take = |body: &[u8]| match self.position.version {
                Version::V1 => {
                    let whole: v1::Checkpoint = postcard::from_bytes(body)?;
                    whole.records().try_for_each(|record| restored.take(record))
                }
                Version::V2 => {
                    let mut records = minicbor::Decoder::new(body);
                    while records.position() < body.len() {
                        restored.take(records.decode()?)?;
                    }
                    Ok(())
                }
            };
            frames.next(take)?.ok_or_else(|| cut_short(&frames))?;
        }
        Ok(restored)
    }
}

fn cut_short(frames: &Frames) -> Error {
    frames.damaged("it is cut short")
}
