//! Opens connections: straight to a server or through a proxy, with TLS or without.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::Body;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::{BoxError, Service, ServiceExt};

use super::address::Address;
use super::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SOCKS_PORT: u16 = 1080;

#[derive(Clone)]
pub struct HttpClient {
    client: Client<Dialer, Body>,
    /// Set if the proxy reads the requests, and has a password.
    proxy_authorization: Option<HeaderValue>,
}

/// Returns a client for requests to `server`, which have whole URLs.
pub fn client(server: &Uri, proxy: Option<Address>, tls: Tls) -> HttpClient {
    let proxy_authorization = proxy.as_ref().filter(|proxy| forwards(proxy, server)).and_then(authorization);
    let dialer = Dialer(Arc::new(Route { proxy, tls }));
    let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(dialer);
    HttpClient { client, proxy_authorization }
}

impl HttpClient {
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, legacy::Error> {
        request.headers_mut().extend(self.proxy_authorization.clone().map(|value| (PROXY_AUTHORIZATION, value)));
        self.client.request(request).await
    }
}

/// Whether the proxy is sent the requests themselves. HTTP proxies commonly open tunnels only for TLS.
fn forwards(proxy: &Address, server: &Uri) -> bool {
    proxy.scheme().starts_with("http") && server.scheme_str() == Some("http")
}

fn authorization(proxy: &Address) -> Option<HeaderValue> {
    HeaderValue::try_from(proxy.login.as_ref()?.basic()).ok()
}

struct Route {
    proxy: Option<Address>,
    tls: Tls,
}

impl Route {
    async fn open(self: Arc<Self>, server: Uri) -> Result<Stream, BoxError> {
        let io = match &self.proxy {
            None => return Ok(Stream { io: self.direct(server).await?, is_forwarded: false }),
            Some(proxy) if forwards(proxy, &server) => {
                return Ok(Stream { io: self.direct(proxy.uri.clone()).await?, is_forwarded: true });
            }
            Some(proxy) if proxy.scheme().starts_with("socks") => through_socks(proxy, &server).await?,
            Some(proxy) => self.through_tunnel(proxy, &server).await?,
        };
        Ok(Stream { io: self.secure(io, &server).await?, is_forwarded: false })
    }

    async fn direct(&self, to: Uri) -> Result<Box<dyn Io>, BoxError> {
        let io = tcp().oneshot(to.clone()).await?.into_inner();
        self.secure(Box::new(io), &to).await
    }

    async fn secure(&self, io: Box<dyn Io>, to: &Uri) -> Result<Box<dyn Io>, BoxError> {
        if to.scheme_str() == Some("https") { Ok(Box::new(self.tls.connect(to, io).await?)) } else { Ok(io) }
    }

    async fn through_tunnel(self: &Arc<Self>, proxy: &Address, server: &Uri) -> Result<Box<dyn Io>, BoxError> {
        let route = self.clone();
        let to_proxy = tower::service_fn(move |proxy: Uri| {
            let route = route.clone();
            async move { route.direct(proxy).await.map(TokioIo::new) }.boxed()
        });
        let mut tunnel = Tunnel::new(proxy.uri.clone(), to_proxy);
        if let Some(authorization) = authorization(proxy) {
            tunnel = tunnel.with_auth(authorization);
        }
        Ok(tunnel.call(server.clone()).await?.into_inner())
    }
}

/// The proxy resolves the server's name, with `socks5` as with `socks5h`.
async fn through_socks(proxy: &Address, server: &Uri) -> Result<Box<dyn Io>, BoxError> {
    let port = proxy.uri.port_u16().unwrap_or(SOCKS_PORT);
    let anonymous = SocksV5::new(format!("socks5://{}:{port}", proxy.uri.host().unwrap_or_default()).parse()?, tcp());
    let Some(login) = proxy.login.clone() else {
        return Ok(Box::new(anonymous.oneshot(server.clone()).await?.into_inner()));
    };
    let io = match anonymous.clone().with_auth(login.user, login.password).oneshot(server.clone()).await {
        Ok(io) => io,
        // The library offers one method at a time, and the proxy may be one that takes no password, as `ssh -D` is.
        Err(why) => anonymous.oneshot(server.clone()).await.map_err(|_| why)?,
    };
    Ok(Box::new(io.into_inner()))
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

#[derive(Clone)]
struct Dialer(Arc<Route>);

impl Service<Uri> for Dialer {
    type Response = TokioIo<Stream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let opening = tokio::time::timeout(CONNECT_TIMEOUT, self.0.clone().open(server));
        let too_slow = |_| io::Error::from(io::ErrorKind::TimedOut);
        async move { Ok(TokioIo::new(opening.await.map_err(too_slow)??)) }.boxed()
    }
}

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

struct Stream {
    io: Box<dyn Io>,
    is_forwarded: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
