//! Opens a socket to one origin, through TLS and a proxy where they apply.

use std::{
    future::poll_fn,
    io,
    mem::MaybeUninit,
    net::IpAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use harness_core::BoxError;
use http::{HeaderMap, HeaderValue, Uri, header, uri::Scheme};
use hyper::rt::{Read, ReadBuf, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::{
    legacy::connect::{Connection, HttpConnector, proxy::Tunnel},
    proxy::matcher::Matcher,
};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tower_service::Service;
use url::Url;

pub(super) const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("harness/", env!("CARGO_PKG_VERSION")));
/// Probes keep a quiet connection open through a NAT, and find out a peer that has vanished.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
/// hyper doubles a connection's buffer of 8 KiB whenever a read fills it, as each does on a host
/// that has fallen behind. Its own limit on the buffer would also limit a response's head.
const MAX_READ_BYTES: usize = 4 << 10;

/// The TLS settings with which Harness calls `url`: the platform's verifier, and HTTP/2 on offer.
///
/// They bring their own cryptography, because installing a default would change the whole process.
pub fn tls_config(url: &Url) -> Result<ClientConfig, BoxError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    // Plain HTTP must work on a machine that has no certificates.
    let tls = match url.scheme() {
        "https" => tls.with_platform_verifier()?,
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tls = tls.with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(tls)
}

/// Whether `url` names this machine. No proxy could reach that, so Harness uses none for it.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The way to one origin.
#[derive(Clone)]
pub(super) enum Connector {
    Direct(HttpsConnector<HttpConnector>),
    /// A proxy carries TLS to the origin, and cannot read it.
    Tunnel(HttpsConnector<Tunnel<HttpsConnector<HttpConnector>>>),
    /// The proxy at this address is sent each plain request.
    Forward(HttpsConnector<HttpConnector>, Uri),
}

impl Connector {
    /// Reads the proxy variables. If the proxy is to be sent each request, its login is added to
    /// the requests' `headers`.
    pub(super) fn new(url: &Url, headers: &mut HeaderMap) -> Result<Self, BoxError> {
        let origin: Uri = url.origin().ascii_serialization().parse()?;
        let Some(proxy) = Matcher::from_system().intercept(&origin).filter(|_| !is_loopback(url))
        else {
            return Ok(Self::Direct((tcp(), tls_config(url)?).into()));
        };
        let mut proxy_tls = tls_config(&proxy.uri().to_string().parse()?)?;
        proxy_tls.alpn_protocols.clear();
        let to_proxy = HttpsConnector::from((tcp(), proxy_tls));
        let login = proxy.basic_auth().map(|login| (header::PROXY_AUTHORIZATION, login.clone()));
        if origin.scheme() == Some(&Scheme::HTTP) {
            if let Some((name, login)) = login {
                headers.entry(name).or_insert(login);
            }
            return Ok(Self::Forward(to_proxy, proxy.uri().clone()));
        }
        let headers = login.into_iter().chain([(header::USER_AGENT, USER_AGENT)]).collect();
        let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy).with_headers(headers);
        Ok(Self::Tunnel((tunnel, tls_config(url)?).into()))
    }

    pub(super) async fn connect(&self, origin: &Uri) -> Result<Socket, BoxError> {
        match self.clone() {
            Self::Direct(way) => open(way, origin.clone(), false).await,
            Self::Tunnel(way) => open(way, origin.clone(), false).await,
            Self::Forward(way, proxy) => open(way, proxy, true).await,
        }
    }
}

async fn open<S>(mut way: S, to: Uri, is_proxy: bool) -> Result<Socket, BoxError>
where
    S: Service<Uri, Response: Io + 'static, Error = BoxError>,
{
    poll_fn(|cx| way.poll_ready(cx)).await?;
    let io = way.call(to).await?;
    Ok(Socket { is_http2: io.connected().is_negotiated_h2(), is_proxy, io: Box::pin(io) })
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PROBE_INTERVAL));
    tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
    tcp.set_keepalive_retries(Some(3));
    #[cfg(any(target_os = "android", target_os = "linux"))]
    tcp.set_tcp_user_timeout(Some(2 * PROBE_INTERVAL));
    tcp
}

trait Io: Read + Write + Connection + Send {}

impl<T: Read + Write + Connection + Send> Io for T {}

pub(super) struct Socket {
    io: Pin<Box<dyn Io>>,
    /// Whether each request must name its whole URL.
    pub(super) is_proxy: bool,
    pub(super) is_http2: bool,
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let mut room = [MaybeUninit::uninit(); MAX_READ_BYTES];
        let mut read = ReadBuf::uninit(&mut room[..buffer.remaining().min(MAX_READ_BYTES)]);
        ready!(self.io.as_mut().poll_read(cx, read.unfilled()))?;
        buffer.put_slice(read.filled());
        Poll::Ready(Ok(()))
    }
}

impl Write for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(cx, bytes)
    }

    // Without these two, hyper would copy each request into a buffer that its connection keeps.
    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write_vectored(cx, slices)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(cx)
    }
}
