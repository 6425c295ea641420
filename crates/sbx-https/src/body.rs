//! A reply's body, passed on as it arrives, without any secret.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flate2::write::MultiGzDecoder;
use hyper::HeaderMap;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::HeaderValue;

use crate::BoxError;
use crate::scrub::Scrubber;

/// Small pieces that have all arrived go on as one of about this size, which takes fewer writes.
const BATCH: usize = 64 << 10;
/// It unpacks to about a thousand times as much at most.
const GZIP_STEP: usize = 1024;

pub(crate) struct Scrubbed {
    body: Incoming,
    scrubber: Scrubber,
    is_gzip: bool,
    /// Made with the first byte, since an empty body is no error.
    gzip: Option<Box<MultiGzDecoder<Vec<u8>>>>,
    ends_with_connection: bool,
    /// What has arrived, and is still to be unpacked.
    packed: Bytes,
    /// Set once the data has ended, with the trailers that are still to follow.
    end: Option<Option<HeaderMap>>,
    /// To follow the data that came before it.
    failure: Option<BoxError>,
}

pub(crate) fn scrub_headers(headers: &mut HeaderMap, scrubber: &Scrubber) {
    let telling: Vec<_> =
        headers.keys().filter(|name| scrubber.is_in_name(name.as_str())).cloned().collect();
    telling.into_iter().for_each(|name| drop(headers.remove(name)));
    for value in headers.values_mut() {
        let scrubbed = scrubber.whole(Bytes::copy_from_slice(value.as_bytes()));
        *value = HeaderValue::from_maybe_shared(scrubbed).unwrap_or(HeaderValue::from_static(""));
    }
}

impl Scrubbed {
    pub(crate) fn new(
        body: Incoming,
        scrubber: Scrubber,
        is_gzip: bool,
        ends_with_connection: bool,
    ) -> Self {
        Self {
            body,
            scrubber,
            is_gzip,
            gzip: None,
            ends_with_connection,
            packed: Bytes::new(),
            end: None,
            failure: None,
        }
    }

    /// The next bytes to pass on, which may be none.
    fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<Result<Bytes, BoxError>> {
        if !self.packed.is_empty() {
            let gzip = self.gzip.get_or_insert_with(|| Box::new(MultiGzDecoder::new(Vec::new())));
            gzip.write_all(&self.packed.split_to(GZIP_STEP.min(self.packed.len())))?;
            gzip.flush()?;
            return Poll::Ready(Ok(self.scrubber.push(std::mem::take(gzip.get_mut()).into())));
        }
        let trailers = match ready!(Pin::new(&mut self.body).poll_frame(context)) {
            Some(Ok(frame)) => match frame.into_data() {
                Ok(data) if self.is_gzip => {
                    self.packed = data;
                    return Poll::Ready(Ok(Bytes::new()));
                }
                Ok(data) => return Poll::Ready(Ok(self.scrubber.push(data))),
                Err(frame) => frame.into_trailers().ok(),
            },
            Some(Err(cause)) if !self.ends_with_connection || !lacks_close_notify(&cause) => {
                return Poll::Ready(Err(cause.into()));
            }
            Some(Err(_)) | None => None,
        };
        self.gzip.as_mut().map(|gzip| gzip.try_finish()).transpose()?;
        self.end = Some(trailers);
        Poll::Ready(Ok(self.scrubber.finish()))
    }
}

/// Many servers just close the socket, and most clients put up with that.
fn lacks_close_notify(error: &hyper::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let (mut pieces, mut length) = (Vec::new(), 0);
        while this.end.is_none() && this.failure.is_none() && length < BATCH {
            match this.poll_data(context) {
                Poll::Ready(Ok(data)) if data.is_empty() => {}
                Poll::Ready(Ok(data)) => {
                    length += data.len();
                    pieces.push(data);
                }
                Poll::Ready(Err(failure)) => this.failure = Some(failure),
                Poll::Pending if pieces.is_empty() => return Poll::Pending,
                Poll::Pending => break,
            }
        }
        if length > 0 {
            let data = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        if let Some(failure) = this.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        Poll::Ready(this.end.as_mut().and_then(Option::take).map(|mut trailers| {
            scrub_headers(&mut trailers, &this.scrubber);
            Ok(Frame::trailers(trailers))
        }))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.end, Some(None))
    }
}
