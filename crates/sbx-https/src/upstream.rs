//! The connection to the real server. Each client's has one of its own, in the same protocol.

use std::pin::Pin;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use sbx_policy::egress::Host;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

use crate::BoxError;
use crate::authority::unbracketed;
use crate::upload::Upload;

pub(crate) const HTTP2: &[u8] = b"h2";
pub(crate) const HTTP1: &[u8] = b"http/1.1";
/// More than servers take, so that their limits are the ones that count.
pub(crate) const MOST_HEADERS: usize = 256;
pub(crate) const MOST_HEADER_BYTES: u32 = 256 << 10;
/// rustls alone would read a few KiB at a time.
const READ_BUFFER: usize = 128 << 10;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Moves the connection's bytes, and ends with it.
pub(crate) type Driver = Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>;

pub(crate) enum Upstream {
    Http1(Mutex<http1::SendRequest<Upload>>),
    Http2(http2::SendRequest<Upload>),
}

impl Upstream {
    /// Verifies that `server` is `host`. Also gives the ALPN protocol that it chose.
    pub(crate) async fn secure(
        server: TcpStream,
        host: &Host,
        config: ClientConfig,
    ) -> Result<((Self, Driver), Option<Vec<u8>>), BoxError> {
        let (name, server) =
            (unbracketed(host).try_into()?, BufReader::with_capacity(READ_BUFFER, server));
        let secured = TlsConnector::from(Arc::new(config)).connect(name, server).await?;
        let protocol = secured.get_ref().1.alpn_protocol().map(Vec::from);
        Ok((Self::over(Box::new(secured), protocol.as_deref()).await?, protocol))
    }

    pub(crate) async fn over(
        stream: Box<dyn Stream>,
        protocol: Option<&[u8]>,
    ) -> Result<(Self, Driver), BoxError> {
        let stream = TokioIo::new(stream);
        if protocol == Some(HTTP2) {
            let (sender, driver) = http2::Builder::new(TokioExecutor::new())
                .max_header_list_size(MOST_HEADER_BYTES)
                .handshake(stream)
                .await?;
            return Ok((Self::Http2(sender), Box::pin(driver)));
        }
        let (sender, driver) = http1::Builder::new()
            .preserve_header_case(true)
            .max_headers(MOST_HEADERS)
            .handshake(stream)
            .await?;
        Ok((Self::Http1(sender.into()), Box::pin(driver.with_upgrades())))
    }

    pub(crate) async fn send(
        &self,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, BoxError> {
        match self {
            Self::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                Ok(sender.send_request(request).await?)
            }
            Self::Http2(sender) => {
                sender.clone().try_send_request(request).await.map_err(|failure| {
                    let cause =
                        std::error::Error::source(failure.error()).and_then(|it| it.downcast_ref());
                    let is_leaving = |it: &h2::Error| {
                        it.is_go_away() && it.reason() == Some(h2::Reason::NO_ERROR)
                    };
                    // This tells the client that it can send the request again.
                    match failure.message().is_some() || cause.is_some_and(is_leaving) {
                        true => h2::Error::from(h2::Reason::REFUSED_STREAM).into(),
                        false => failure.into_error().into(),
                    }
                })
            }
        }
    }
}
