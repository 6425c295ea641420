//! One connection: the two handshakes, and then each request and its reply.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use sbx_policy::egress::{Host, Target};
use sbx_policy::{Error, ErrorKind};
use sbx_proxy::{Inspected, Permit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use crate::response::{self, Reply};
use crate::shared::Shared;
use crate::upload::{LINGER, Upload};
use crate::upstream::{Driver, HTTP1, HTTP2, MOST_HEADER_BYTES, MOST_HEADERS, Stream, Upstream};
use crate::{BoxError, request, websocket};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const TLS_HANDSHAKE: u8 = 22;

/// Both ends of a connection, ready for requests.
struct Ends {
    client: Box<dyn Stream>,
    /// If this failed, each request is told why.
    server: Result<(Upstream, Driver), BoxError>,
    transport: Transport,
    is_http2: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transport {
    Plain,
    /// The server has proved to be the target, and the client's hello has named it.
    Tls,
    /// The client's hello has named another host, or none.
    TlsForAnother,
}

struct Connection {
    shared: Arc<Shared>,
    permit: Permit,
    upstream: Result<Upstream, Error>,
    transport: Transport,
    /// Whether the server's connection ends because a WebSocket takes it over.
    is_upgrading: AtomicBool,
}

pub(crate) async fn serve(shared: Arc<Shared>, inspected: Inspected) -> Result<(), BoxError> {
    let mut client = TcpStream::from_std(inspected.client.try_clone()?)?;
    if converse(shared, inspected).await.unwrap_or(false) {
        return Ok(());
    }
    // Closing with input unread would reset the connection, and the client could lose its reply.
    client.shutdown().await?;
    Ok(timeout(LINGER, tokio::io::copy(&mut client, &mut tokio::io::sink())).await?.map(drop)?)
}

/// Gives whether a WebSocket has taken the connection over.
async fn converse(shared: Arc<Shared>, inspected: Inspected) -> Result<bool, BoxError> {
    let Inspected { client, server, already_read, permit } = inspected;
    let (client, server) = (TcpStream::from_std(client)?, TcpStream::from_std(server)?);
    let target = permit.target().clone();
    let opening = open(&shared, &target, client, server, already_read);
    let ends = timeout(HANDSHAKE_TIMEOUT, opening).await?.inspect_err(|cause| {
        if is_distrust(cause.as_ref()) {
            let message =
                format!("a client does not trust the certificate that sbx made for {target}");
            permit.fail(&Error::new(
                ErrorKind::Setup,
                message,
                "make it trust the file in $SSL_CERT_FILE",
            ));
        }
    })?;
    let (upstream, driver) = match ends.server {
        Ok((upstream, driver)) => (Ok(upstream), Some(tokio::spawn(driver))),
        Err(cause) => (Err(unverified(&target, &cause)), None),
    };
    let (transport, is_upgrading) = (ends.transport, AtomicBool::new(false));
    let connection = Arc::new(Connection { shared, permit, upstream, transport, is_upgrading });
    // A client must see the server hang up, or it would send its next request into the void.
    let hung_up = async {
        let has_ended = if let Some(driver) = driver { driver.await.is_ok() } else { false };
        if !has_ended || connection.is_upgrading.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    let (client, answering) = (TokioIo::new(ends.client), Arc::clone(&connection));
    let service = service_fn(move |request| Arc::clone(&answering).answer(request));
    macro_rules! until_done {
        ($serving:expr) => {{
            let mut serving = std::pin::pin!($serving);
            tokio::select! {
                served = &mut serving => served,
                () = hung_up => {
                    serving.as_mut().graceful_shutdown();
                    serving.await
                }
            }
        }};
    }
    if ends.is_http2 {
        let mut server = http2::Builder::new(TokioExecutor::new());
        server.auto_date_header(false).max_header_list_size(MOST_HEADER_BYTES);
        until_done!(server.serve_connection(client, service))?;
    } else {
        let mut server = http1::Builder::new();
        server.auto_date_header(false).preserve_header_case(true);
        server.max_headers(MOST_HEADERS).half_close(true);
        until_done!(server.serve_connection(client, service).with_upgrades())?;
    }
    Ok(connection.is_upgrading.load(Ordering::Relaxed))
}

async fn open(
    shared: &Shared,
    target: &Target,
    client: TcpStream,
    server: TcpStream,
    already_read: Vec<u8>,
) -> Result<Ends, BoxError> {
    let mut first = [0];
    if !already_read.is_empty() || client.peek(&mut first).await? == 0 || first != [TLS_HANDSHAKE] {
        let (reader, writer) = client.into_split();
        let client = Box::new(tokio::io::join(Cursor::new(already_read).chain(reader), writer));
        let server = Upstream::over(Box::new(server), None).await;
        return Ok(Ends { client, server, transport: Transport::Plain, is_http2: false });
    }
    let handshake = LazyConfigAcceptor::new(Default::default(), client).await?;
    let hello = handshake.client_hello();
    let named = hello.server_name().and_then(|name| name.parse::<Host>().ok());
    let offered = hello.alpn().into_iter().flatten().filter(|it| [HTTP2, HTTP1].contains(it));
    let offered: Vec<_> = offered.map(Vec::from).collect();
    // A hello cannot name an address.
    let expected = Some(target.host()).filter(|host| matches!(host, Host::Name(_)));
    let transport =
        if named.as_ref() == expected { Transport::Tls } else { Transport::TlsForAnother };

    let securing = async {
        let mut config = shared.client_config()?;
        config.alpn_protocols.clone_from(&offered);
        Upstream::secure(server, target.host(), config).await
    };
    let (server, protocol) = match securing.await {
        Ok((server, protocol)) => (Ok(server), protocol),
        Err(cause) => (Err(cause), offered.last().cloned()),
    };
    let config = shared.authority.server_config(target.host(), protocol.as_deref())?;
    let client = Box::new(handshake.into_stream(config).await?);
    Ok(Ends { client, server, transport, is_http2: protocol.as_deref() == Some(HTTP2) })
}

fn is_distrust(cause: &(dyn std::error::Error + 'static)) -> bool {
    use rustls::AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
    let inner = cause.downcast_ref().and_then(std::io::Error::get_ref);
    matches!(
        inner.and_then(|inner| inner.downcast_ref()),
        Some(rustls::Error::AlertReceived(BadCertificate | CertificateUnknown | UnknownCA))
    )
}

fn unverified(target: &Target, cause: &BoxError) -> Error {
    // A certificate's names are in it.
    let message = format!(
        "{target} was sent nothing, since TLS failed: {}",
        cause.to_string().escape_debug()
    );
    let hint =
        "if a private authority has signed its certificate, name that in SSL_CERT_FILE for sbx";
    Error::new(ErrorKind::Setup, message, hint)
}

impl Connection {
    /// An error closes the connection or the stream, as the server has done with its own.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, BoxError> {
        let mut request = request.map(Upload::new);
        let Self { shared, permit, transport, .. } = &*self;
        let is_head = request.method() == hyper::Method::HEAD;
        let bad_gateway = |failure: &Error| {
            permit.fail(failure);
            let mut reply = response::own(StatusCode::BAD_GATEWAY, failure, is_head);
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            reply
        };
        if let Err(denial) =
            request::check(&request, permit, *transport != Transport::TlsForAnother)
        {
            return Ok(response::own(StatusCode::FORBIDDEN, &denial, is_head));
        }
        let upstream = match &self.upstream {
            Ok(upstream) => upstream,
            Err(failure) => return Ok(bad_gateway(failure)),
        };
        let client = request::prepare(&mut request, !shared.secrets.is_empty());
        self.is_upgrading.store(client.is_some(), Ordering::Relaxed);
        let mut inserted = Default::default();
        if *transport == Transport::Tls {
            inserted = shared.secrets.insert(request.headers_mut(), permit).await;
        }

        let mut response = upstream.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            shared.secrets.expire(&inserted).await;
        }
        let scrubber = shared.secrets.scrubber(inserted);
        let is_switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        self.is_upgrading.store(is_switching, Ordering::Relaxed);
        if is_switching {
            let client = client.ok_or("the server has switched protocols unasked")?;
            let relaying =
                websocket::relay(client, hyper::upgrade::on(&mut response), scrubber.clone());
            let connection = Arc::clone(&self);
            tokio::spawn(async move { (relaying.await, drop(connection)) });
        }
        Ok(response::pass_on(response, is_head, scrubber, permit.target())
            .unwrap_or_else(|it| bad_gateway(&it)))
    }
}
