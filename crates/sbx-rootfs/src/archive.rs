//! The stream of tar blocks in a file, compressed or not.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;

use crate::error::{Context, Error, ErrorKind, Result};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const OTHER_FORMATS: [(&[u8], &str); 4] = [
    (b"\xfd7zXZ", "xz"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"BZh9", "bzip2"),
    (b"PK\x03\x04", "zip"),
];

/// Opens a tarball by its content, whatever its name.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path).cannot("open", path)?);
    let start = file.fill_buf().cannot("read", path)?;
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Error::new(
            ErrorKind::Archive,
            format!("{path:?} is compressed with {format}"),
            "decompress it first; plain and gzip tarballs are read",
        ));
    }
    if start.starts_with(GZIP_MAGIC) {
        return Ok(Box::new(Gzip(Some(GzDecoder::new(file)))));
    }
    Ok(Box::new(file))
}

/// Every member of a gzip file. Unlike `MultiGzDecoder` it accepts the zeros that bsdtar pads
/// its output with.
struct Gzip(Option<GzDecoder<BufReader<File>>>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.0 = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            if rest.fill_buf()?.first() == GZIP_MAGIC.first() {
                self.0 = Some(GzDecoder::new(rest));
            }
        }
        Ok(0)
    }
}

/// Closes two gaps in the tar crate: it reads a long name of any size into memory, and it takes
/// a file cut between two entries for a whole one.
pub(crate) struct Metered<'a> {
    pub(crate) stream: &'a mut dyn Read,
    /// How many more bytes may be read.
    pub(crate) allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            return Err(io::Error::other("it ends early"));
        }
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(count)
    }
}
