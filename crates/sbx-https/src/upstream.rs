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

pub(crate) const HTTP2: &[u8] = b"h2";
pub(crate) const HTTP1: &[u8] = b"http/1.1";
/// rustls alone would read a few KiB at a time.
const READ_BUFFER: usize = 128 << 10;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Moves the connection's bytes, and ends with it.
pub(crate) type Driver = Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>;

pub(crate) enum Upstream {
    Http1(Mutex<http1::SendRequest<Incoming>>),
    Http2(http2::SendRequest<Incoming>),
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
            let (sender, driver) = http2::handshake(TokioExecutor::new(), stream).await?;
            return Ok((Self::Http2(sender), Box::pin(driver)));
        }
        let (sender, driver) =
            http1::Builder::new().preserve_header_case(true).handshake(stream).await?;
        Ok((Self::Http1(sender.into()), Box::pin(driver.with_upgrades())))
    }

    pub(crate) async fn send(
        &self,
        request: Request<Incoming>,
    ) -> hyper::Result<Response<Incoming>> {
        match self {
            Self::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                sender.send_request(request).await
            }
            Self::Http2(sender) => sender.clone().send_request(request).await,
        }
    }
}
