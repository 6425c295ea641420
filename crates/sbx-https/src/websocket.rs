//! Relaying a WebSocket (RFC 6455), without any secret in the server's messages.

use std::io;

use hyper::body::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::BoxError;
use crate::scrub::Scrubber;

const FINAL: u8 = 0x80;
/// An extension, such as compression, sets these.
const RESERVED: u8 = 0x70;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;
/// A longer frame is passed on as several.
const LONGEST_FRAME: u64 = 1 << 20;

pub(crate) async fn relay(
    client: OnUpgrade,
    server: OnUpgrade,
    scrubber: Scrubber,
) -> Result<(), BoxError> {
    let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(client.await?));
    let (mut from_server, mut to_server) = tokio::io::split(TokioIo::new(server.await?));
    let outward = async {
        let _ = tokio::io::copy(&mut from_client, &mut to_server).await;
        to_server.shutdown().await
    };
    let inward = async {
        let _ = match scrubber.has_secrets() {
            true => scrub_frames(BufReader::new(from_server), &mut to_client, scrubber).await,
            false => tokio::io::copy(&mut from_server, &mut to_client).await.map(drop),
        };
        to_client.shutdown().await
    };
    // A WebSocket has no use for half a connection.
    tokio::select! {
        ended = outward => Ok(ended?),
        ended = inward => Ok(ended?),
    }
}

/// Only ends in an error, which the end of the stream is too.
async fn scrub_frames(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    mut scrubber: Scrubber,
) -> io::Result<()> {
    loop {
        let [first, second] = from.read_u16().await?.to_be_bytes();
        let mut left = match second {
            126 => from.read_u16().await?.into(),
            127 => from.read_u64().await?,
            _ => second.into(),
        };
        if first & RESERVED != 0 || second & MASKED != 0 || first & CONTROL != 0 && left > 125 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut opcode = first & !FINAL;
        loop {
            let mut payload = vec![0; left.min(LONGEST_FRAME) as usize];
            left -= from.read_exact(&mut payload).await? as u64;
            let last = if left == 0 { first & FINAL } else { 0 };
            // A control frame may come between the frames of a message.
            let payload = match (first & CONTROL, last) {
                (CONTROL, _) => scrubber.whole(payload.into()),
                (_, FINAL) => [scrubber.push(payload.into()), scrubber.finish()].concat().into(),
                _ => scrubber.push(payload.into()),
            };
            to.write_all(&frame(last | std::mem::take(&mut opcode), &payload)).await?;
            to.flush().await?;
            if left == 0 {
                break;
            }
        }
    }
}

fn frame(first: u8, payload: &Bytes) -> Vec<u8> {
    match payload.len() {
        length @ 0..126 => [&[first, length as u8][..], payload].concat(),
        length @ 126..65536 => {
            [&[first, 126][..], &(length as u16).to_be_bytes(), payload].concat()
        }
        length => [&[first, 127][..], &(length as u64).to_be_bytes(), payload].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scrub::Pattern;

    async fn relayed(frames: &[(u8, &str)]) -> (Vec<u8>, io::ErrorKind) {
        let patterns = Pattern::all(b"sk-dummy0123", b"sk-zzzzz9999").into_iter().map(Into::into);
        let mut passed = Vec::new();
        let ended = scrub_frames(&framed(frames)[..], &mut passed, Scrubber::new(patterns)).await;
        (passed, ended.unwrap_err().kind())
    }

    fn framed(frames: &[(u8, &str)]) -> Vec<u8> {
        frames.iter().flat_map(|(first, text)| frame(*first, &text.to_string().into())).collect()
    }

    #[tokio::test]
    async fn a_secret_is_replaced_across_fragments_and_in_a_ping_between_them() {
        let sent = [(0x01, "a sk-dum"), (0x89, "sk-dummy0123"), (0x80, "my0123 sk-d")];
        let expected = [(0x01, "a sk-"), (0x89, "sk-zzzzz9999"), (0x80, "zzzzz9999 sk-d")];
        assert_eq!(relayed(&sent).await, (framed(&expected), io::ErrorKind::UnexpectedEof));
    }

    #[tokio::test]
    async fn a_compressed_frame_does_not_pass() {
        assert_eq!(relayed(&[(0xc1, "packed")]).await, (Vec::new(), io::ErrorKind::InvalidData));
    }
}
