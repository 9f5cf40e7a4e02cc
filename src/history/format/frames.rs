//! The frames of every version: a length, its checksum, a checksum of the body, and the body.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Take};
use std::path::{Path, PathBuf};

use crate::Error;

const HEADER: usize = 12;

/// Appends to `out` one frame, whose body is what `fill` appends.
pub fn write(
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    let start = out.len();
    out.extend([0; HEADER]);
    fill(out)?;
    let (header, body) = out[start..].split_at_mut(HEADER);
    let length = u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes();
    header.copy_from_slice([length, checksum(&length), checksum(body)].as_flattened());
    Ok(())
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

/// Why a frame whose checksums hold cannot be understood.
#[derive(Debug)]
pub enum Unreadable {
    Damaged(String),
    /// It names something that only a later release knows.
    Newer(String),
}

impl From<postcard::Error> for Unreadable {
    fn from(error: postcard::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<minicbor::decode::Error> for Unreadable {
    fn from(error: minicbor::decode::Error) -> Self {
        match error.is_unknown_variant() {
            true => Self::Newer(error.to_string()),
            false => Self::Damaged(error.to_string()),
        }
    }
}

/// Reads a file's frames one at a time, as far as the file went when it was opened.
pub struct Frames {
    path: PathBuf,
    file: BufReader<Take<File>>,
    frame: Vec<u8>,
    /// Where the last whole frame ends.
    pub offset: u64,
    /// Set once a frame has failed its checksum.
    pub is_damaged: bool,
}

impl Frames {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        match File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok((length, file)) => {
                let file = BufReader::new(file.take(length));
                Ok(Some(Self {
                    path: path.into(),
                    file,
                    frame: Vec::new(),
                    offset: 0,
                    is_damaged: false,
                }))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::at(path, error)),
        }
    }

    pub fn damaged(&self, what: impl Display) -> Error {
        Error::at(&self.path, format!("damaged at byte {}: {what}", self.offset))
    }

    /// What `read` makes of the next body, or `None` at the end or at a write that a crash cut
    /// short.
    ///
    /// A write was cut short if the file ends inside it, or if zeros run from inside it to the
    /// end, as a file system may leave after losing power. Any other mismatch is damage.
    pub fn next<T>(
        &mut self,
        read: impl FnOnce(&[u8]) -> Result<T, Unreadable>,
    ) -> Result<Option<T>, Error> {
        self.frame.clear();
        if !self.read_more(HEADER)? {
            return Ok(None);
        }
        let length = [0, 1, 2, 3].map(|at| self.frame[at]);
        if checksum(&length) != self.frame[4..8] {
            return self.torn_from(7, "a frame's length fails its checksum");
        }
        if !self.read_more(u32::from_le_bytes(length) as usize)? {
            return Ok(None);
        }
        let (header, body) = self.frame.split_at(HEADER);
        if checksum(body) != header[8..] {
            let tail = self.frame.len().saturating_sub(16).max(HEADER);
            return self.torn_from(tail, "a frame fails its checksum");
        }
        let value = read(body).map_err(|error| match error {
            Unreadable::Damaged(what) => self.damaged(what),
            Unreadable::Newer(what) => {
                let why = format!("written by a later release ({what}); use a newer hydralog");
                Error::at(&self.path, why)
            }
        })?;
        self.offset += self.frame.len() as u64;
        Ok(Some(value))
    }

    /// Adds `count` bytes to the frame, and says whether the file had them.
    fn read_more(&mut self, count: usize) -> Result<bool, Error> {
        let read = self.file.by_ref().take(count as u64).read_to_end(&mut self.frame);
        Ok(read.map_err(|error| Error::at(&self.path, error))? == count)
    }

    /// The end, if only zeros follow byte `at` of the frame; else damage.
    fn torn_from<T>(&mut self, at: usize, damage: &str) -> Result<Option<T>, Error> {
        let rest: &mut dyn BufRead = &mut self.frame[at..].chain(&mut self.file);
        let only_zeros = rest.bytes().all(|byte| matches!(byte, Ok(0)));
        self.is_damaged = !only_zeros;
        if only_zeros { Ok(None) } else { Err(self.damaged(damage)) }
    }
}
