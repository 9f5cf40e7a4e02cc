//! The journal's frames: a length, a checksum of the length, a checksum of the rest, and the rest.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

const HEADER: usize = 12;

pub(super) fn path(root: &Path, generation: u64) -> PathBuf {
    root.join(format!("journal-{generation:010}"))
}

/// Appends `value` to `out` as one frame.
pub(super) fn encode(value: &impl Serialize, out: &mut Vec<u8>) -> std::io::Result<()> {
    let start = out.len();
    out.extend([0; HEADER]);
    *out = postcard::to_extend(value, std::mem::take(out)).map_err(std::io::Error::other)?;
    let (header, body) = out[start..].split_at_mut(HEADER);
    let length = u32::try_from(body.len()).map_err(std::io::Error::other)?.to_le_bytes();
    header.copy_from_slice([length, checksum(&length), checksum(body)].as_flattened());
    Ok(())
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

/// Reads the frames of one file.
pub(super) struct Frames<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
    /// Where the last whole frame ends.
    pub offset: usize,
}

impl Frames<'_> {
    pub fn damaged(&self, what: impl std::fmt::Display) -> Error {
        Error::at(self.path, format!("damaged at byte {}: {what}", self.offset))
    }

    /// The next value, or `None` at the end or at a write that a crash cut short.
    ///
    /// A write was cut short if the file ends inside it, or if zeros run from inside it to the
    /// end, as a file system may leave after losing power. Any other mismatch is damage.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        let rest = &self.bytes[self.offset..];
        let Some((header, after)) = rest.split_first_chunk::<HEADER>() else { return Ok(None) };
        let zeros_from = |at: usize| rest[at..].iter().all(|byte| *byte == 0);
        if checksum(&header[..4]) != header[4..8] {
            return if zeros_from(7) {
                Ok(None)
            } else {
                Err(self.damaged("a frame's length fails its checksum"))
            };
        }
        let length = u32::from_le_bytes([header[0], header[1], header[2], header[3]]) as usize;
        let Some(body) = after.get(..length) else { return Ok(None) };
        if checksum(body) != header[8..] {
            let torn = zeros_from((HEADER + length).saturating_sub(16).max(HEADER));
            return if torn { Ok(None) } else { Err(self.damaged("a frame fails its checksum")) };
        }
        let value = postcard::from_bytes(body).map_err(|error| self.damaged(error))?;
        self.offset += HEADER + length;
        Ok(Some(value))
    }
}
