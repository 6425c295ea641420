//! What the client is answered: the server's reply without any secret, or sbx's own words.

use std::fmt::Display;

use http_body_util::{Either, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, TRANSFER_ENCODING,
};
use hyper::{Response, StatusCode, Version};
use sbx_policy::egress::Target;
use sbx_policy::{Error, ErrorKind};

use crate::body::{Scrubbed, scrub_headers};
use crate::scrub::Scrubber;

pub(crate) type Reply = Response<Either<Scrubbed, Full<Bytes>>>;

pub(crate) fn own(status: StatusCode, text: &dyn Display, is_head: bool) -> Reply {
    let body = if is_head { Full::default() } else { format!("sbx: {text}\n").into() };
    let mut reply = Response::new(Either::Right(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    reply
}

/// Fails for a reply that cannot be searched.
pub(crate) fn pass_on(
    response: Response<Incoming>,
    is_head: bool,
    scrubber: Scrubber,
    target: &Target,
) -> Result<Reply, Error> {
    let (mut head, body) = response.into_parts();
    let ends_with_connection = head.version < Version::HTTP_2
        && !head.headers.contains_key(CONTENT_LENGTH)
        && !head.headers.contains_key(TRANSFER_ENCODING);
    let mut is_gzip = false;
    // HTTP/2 may only say so in a later frame.
    let is_empty = is_head || head.status == StatusCode::NOT_MODIFIED || body.is_end_stream();
    if scrubber.has_secrets() && !is_empty {
        let codings = |name: &str, plain: &str| -> Vec<String> {
            let values = head.headers.get_all(name).iter();
            let values =
                values.map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
            values.filter(|coding| !["", plain].contains(&coding.as_str())).collect()
        };
        let others =
            [codings("transfer-encoding", "chunked"), codings("grpc-encoding", "identity")];
        let of_content = codings("content-encoding", "identity");
        is_gzip = of_content == ["gzip"];
        if !others.concat().is_empty() || !of_content.is_empty() && !is_gzip {
            let message = format!(
                "a reply of {target} was kept out: it is compressed, and may hold a secret"
            );
            return Err(Error::new(
                ErrorKind::Setup,
                message,
                "make the server heed Accept-Encoding, or use gzip",
            ));
        }
    }
    if is_gzip {
        head.headers.remove(CONTENT_ENCODING);
        head.headers.remove(CONTENT_LENGTH);
    }
    head.extensions.remove::<hyper::ext::ReasonPhrase>();
    scrub_headers(&mut head.headers, &scrubber);
    let body = match is_empty {
        true => Either::Right(Full::default()),
        false => Either::Left(Scrubbed::new(body, scrubber, is_gzip, ends_with_connection)),
    };
    Ok(Response::from_parts(head, body))
}
