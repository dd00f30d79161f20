//! The far end of the API server's traffic into the cluster. It arrives as HTTP CONNECT on a Unix socket: a
//! connection to the node gets the kubelet's log endpoint, and any other is refused.

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::UnixListener;
use tokio_rustls::TlsAcceptor;

use super::api::Api;
use super::{logs, registration};
use crate::control_plane::CLUSTER_SOCKET;
use crate::credentials::{SERVER_CERT, SERVER_KEY, crypto};
use crate::error::{Error, IoContext};

pub struct Server {
    listener: UnixListener,
    tls: TlsAcceptor,
    api: Api,
}

impl Server {
    /// Listens in the current directory.
    pub fn bind(api: Api) -> Result<Self, Error> {
        let certificate = CertificateDer::from_pem_file(SERVER_CERT).map_err(Error::tls)?;
        let key = PrivateKeyDer::from_pem_file(SERVER_KEY).map_err(Error::tls)?;
        let config = rustls::ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![certificate], key))
            .map_err(Error::tls)?;
        let listener = UnixListener::bind(CLUSTER_SOCKET).cannot("listen on", CLUSTER_SOCKET)?;
        Ok(Self { listener, tls: Arc::new(config).into(), api })
    }

    pub async fn run(self) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let (tls, api) = (self.tls.clone(), self.api.clone());
                    let service = service_fn(move |request| {
                        std::future::ready(Ok::<_, Infallible>(connect(request, tls.clone(), api.clone())))
                    });
                    tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades());
                }
                Err(error) => self.api.pause_after(CLUSTER_SOCKET, &error).await,
            }
        }
    }
}

fn connect(request: Request<Incoming>, tls: TlsAcceptor, api: Api) -> Response<String> {
    let target = request.uri();
    if (target.host(), target.port_u16()) != (Some(registration::ADDRESS), Some(registration::PORT)) {
        let mut refusal = respond(StatusCode::SERVICE_UNAVAILABLE, String::new());
        // The API server quotes only the status line.
        let reason = hyper::ext::ReasonPhrase::from_static(b"connection refused: simulated pods serve no traffic");
        refusal.extensions_mut().insert(reason);
        return refusal;
    }
    tokio::spawn(async move {
        if let Err(error) = serve_kubelet(request, tls, &api).await {
            api.report("serving logs", &error);
        }
    });
    respond(StatusCode::OK, String::new())
}

async fn serve_kubelet(
    connect: Request<Incoming>,
    tls: TlsAcceptor,
    api: &Api,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let stream = tls.accept(TokioIo::new(hyper::upgrade::on(connect).await?)).await?;
    let service = service_fn(|request: Request<Incoming>| {
        let (api, uri) = (api.clone(), request.uri().clone());
        async move {
            let (status, body) = logs::answer(&api, &uri).await;
            Ok::<_, Infallible>(respond(status, body))
        }
    });
    Ok(http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await?)
}

fn respond(status: StatusCode, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
}
