//! The stream of tar blocks in a file, compressed or not.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::error::{Context, Error, ErrorKind, Result};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// The most memory that a decoder may ask for.
const MAX_WINDOW: u32 = 256 << 20;

/// Opens a tarball by its content, whatever its name.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path).cannot("open", path)?);
    let unsupported = |format: &str| {
        Err(Error::new(
            ErrorKind::Archive,
            format!("{path:?} is compressed with {format}"),
            "decompress it first; plain, gzip, xz and zstd tarballs are read",
        ))
    };
    Ok(match file.fill_buf().cannot("read", path)? {
        [0x1f, 0x8b, ..] => Box::new(Gzip(Some(GzDecoder::new(file)))),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(XzReader::new_mem_limit(file, true, MAX_WINDOW >> 10))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut frame = FrameDecoder::new();
            frame.set_max_window_size(MAX_WINDOW.into());
            Box::new(Zstd { file, frame })
        }
        [b'B', b'Z', b'h', b'9', ..] => return unsupported("bzip2"),
        [b'P', b'K', 3, 4, ..] => return unsupported("zip"),
        _ => Box::new(file),
    })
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

/// Every frame of a zstd file. The crate's own reader stops after one, and checks no sum.
struct Zstd {
    file: BufReader<File>,
    frame: FrameDecoder,
}

impl Read for Zstd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { file, frame } = self;
        while frame.can_collect() == 0 {
            if !frame.is_finished() {
                let wanted = BlockDecodingStrategy::UptoBytes(buffer.len());
                frame.decode_blocks(&mut *file, wanted).map_err(io::Error::other)?;
                continue;
            }
            let stated = frame.get_checksum_from_data();
            if stated.is_some() && stated != frame.get_calculated_checksum() {
                return Err(io::Error::other("its checksum is wrong"));
            }
            if file.fill_buf()?.is_empty() {
                return Ok(0);
            }
            match frame.reset(&mut *file) {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => _ = io::copy(&mut file.take(length.into()), &mut io::sink())?,
                other => other.map_err(io::Error::other)?,
            }
        }
        frame.read(buffer)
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
