//! Takes the API server's traffic into the cluster. That traffic arrives as HTTP CONNECT on a Unix socket: a
//! connection to the node gets the kubelet's log endpoint, and any other is refused.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, Uri};
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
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
    kubelet: Kubelet,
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
        Ok(Self { listener, kubelet: Kubelet { tls: Arc::new(config).into(), api } })
    }

    /// Serves connections until the future is dropped.
    pub async fn run(self) {
        let api = self.kubelet.api.clone();
        if let Err(error) = axum::serve(self.listener, connect.with_state(self.kubelet).into_make_service()).await {
            api.report(CLUSTER_SOCKET, &error);
        }
    }
}

/// Answers a CONNECT request. If it is for the node, the connection then becomes one to the kubelet.
async fn connect(State(kubelet): State<Kubelet>, request: Request) -> Response {
    let target = request.uri();
    if target.host() != Some(registration::ADDRESS) || target.port_u16() != Some(registration::PORT) {
        // The API server quotes only the status line.
        let reason = ReasonPhrase::from_static(b"connection refused: simulated pods serve no traffic");
        return (StatusCode::SERVICE_UNAVAILABLE, Extension(reason)).into_response();
    }
    tokio::spawn(async move {
        if let Err(error) = kubelet.serve(request).await {
            kubelet.api.report("serving logs", &error);
        }
    });
    StatusCode::OK.into_response()
}

/// What the kubelet's endpoint needs to serve a connection.
#[derive(Clone)]
struct Kubelet {
    tls: TlsAcceptor,
    api: Api,
}

impl Kubelet {
    /// Serves one request over TLS, in the tunnel that `connect` has opened.
    async fn serve(&self, connect: Request) -> Result<(), axum::BoxError> {
        let tunnel = hyper::upgrade::on(connect).await?;
        let stream = self.tls.accept(TokioIo::new(tunnel)).await?;
        let answer = async |State(api): State<Api>, uri: Uri| logs::answer(&api, &uri).await;
        let service = TowerToHyperService::new(answer.with_state(self.api.clone()));
        Ok(http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await?)
    }
}
