//! File contents, in bounded memory and without reading holes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

/// The first stretch of data at or after `from`.
fn extent(file: &File, from: u64, size: u64) -> io::Result<Option<Range<u64>>> {
    let range = match seek(file, SeekFrom::Data(from)) {
        Ok(start) => start..seek(file, SeekFrom::Hole(start))?.min(size),
        Err(Errno::NXIO) => return Ok(None),
        Err(Errno::INVAL) => from..size,
        Err(error) => return Err(error.into()),
    };
    Ok((!range.is_empty()).then_some(range))
}

/// Whether two files of `size` bytes are equal.
pub(crate) fn equal(a: &File, b: &File, size: u64) -> io::Result<bool> {
    let step = size.min(1 << 16);
    let (mut left, mut right) = (vec![0; step as usize], vec![0; step as usize]);
    let mut at = 0;
    loop {
        let data = [extent(a, at, size)?, extent(b, at, size)?].into_iter().flatten();
        let Some(range) = data.min_by_key(|range| range.start) else { return Ok(true) };
        for offset in range.clone().step_by(step as usize) {
            let length = step.min(range.end - offset) as usize;
            a.read_exact_at(&mut left[..length], offset)?;
            b.read_exact_at(&mut right[..length], offset)?;
            if left[..length] != right[..length] {
                return Ok(false);
            }
        }
        at = range.end;
    }
}

pub(crate) fn copy(mut from: &File, mut to: &File, size: u64) -> io::Result<()> {
    let mut at = 0;
    while at < size {
        let Some(range) = extent(from, at, size)? else { return to.set_len(size) };
        from.seek(io::SeekFrom::Start(range.start))?;
        to.seek(io::SeekFrom::Start(range.start))?;
        io::copy(&mut from.take(range.end - range.start), &mut to)?;
        at = range.end;
    }
    Ok(())
}

/// The whole of `file`, unless it is longer than `most`.
pub(crate) fn read(file: &File, most: u64) -> io::Result<Option<Vec<u8>>> {
    if file.metadata()?.len() > most {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.take(most + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= most).then_some(bytes))
}

pub(crate) fn hash(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
