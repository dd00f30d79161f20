//! Serves `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::any;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use windlass_manifest::Diagnostic;

use crate::metrics::Metrics;

/// How long a connection may last. It serves one request, so one that lingers is of no use to anybody.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);
// With these, no number of clients takes the files or the memory that releases need.
const MOST_CONNECTIONS: usize = 128;
const LONGEST_HEAD: usize = 64 * 1024;

/// Serves on `socket` in a task of its own, for as long as the runtime lasts.
pub(crate) fn start(socket: std::net::TcpListener, metrics: Arc<Metrics>) -> Result<(), Diagnostic> {
    let routes = Router::new()
        .route("/healthz", any(liveness))
        .route("/readyz", any(readiness))
        .route("/metrics", any(all_metrics))
        .fallback((StatusCode::NOT_FOUND, "there are /healthz, /readyz and /metrics\n"))
        .with_state(metrics);
    start_with(socket, routes)
}

/// Like [`start`], for other routes.
pub(crate) fn start_with(socket: std::net::TcpListener, routes: Router) -> Result<(), Diagnostic> {
    let socket = socket.set_nonblocking(true).and_then(|()| TcpListener::from_std(socket));
    let socket = socket.map_err(|why| Diagnostic::error(format!("cannot serve HTTP: {why}")).caused_by(why))?;
    tokio::spawn(serve(socket, routes, CONNECTION_LIFETIME));
    Ok(())
}

async fn liveness(State(metrics): State<Arc<Metrics>>) -> impl IntoResponse {
    if metrics.is_alive() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the agent is stuck\n")
    }
}

async fn readiness(State(metrics): State<Arc<Metrics>>) -> impl IntoResponse {
    if metrics.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "no project has been read yet, or the Lease is not renewed\n")
    }
}

async fn all_metrics(State(metrics): State<Arc<Metrics>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.text())
}

/// Answers one request on each connection, and closes the connection after `lifetime` at the latest. `axum::serve`
/// would wait for a silent client for ever.
async fn serve(mut socket: TcpListener, routes: Router, lifetime: Duration) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut socket).await;
        let service = TowerToHyperService::new(routes.clone());
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(LONGEST_HEAD)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            let _ = timeout(lifetime, connection).await;
            drop(slot);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    /// Sends `request`, and reads until the server closes the connection.
    async fn exchange(server: SocketAddr, request: &str) -> String {
        let mut stream = TcpStream::connect(server).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        timeout(Duration::from_secs(60), stream.read_to_string(&mut answer)).await.unwrap().unwrap();
        answer
    }

    #[tokio::test]
    async fn each_path_has_its_answer_and_ends_the_connection() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let server = socket.local_addr().unwrap();
        start(socket, Arc::new(Metrics::new())).unwrap();
        for (path, status, content_type, end) in [
            ("/healthz", 200, "text/plain; charset=utf-8", "\r\nok\n"),
            ("/readyz", 503, "text/plain; charset=utf-8", "the Lease is not renewed\n"),
            ("/metrics?a=b", 200, "application/openmetrics-text; version=1.0.0; charset=utf-8", "# EOF\n"),
            ("/", 404, "text/plain; charset=utf-8", "there are /healthz, /readyz and /metrics\n"),
        ] {
            let answer = exchange(server, &format!("GET {path} HTTP/1.1\r\nHost: agent\r\n\r\n")).await;
            assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
            assert!(answer.contains(&format!("content-type: {content_type}\r\n")), "{answer}");
            assert!(answer.contains("connection: close\r\n") && answer.ends_with(end), "{answer}");
        }
    }

    #[tokio::test]
    async fn a_client_that_sends_no_whole_request_is_disconnected() {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = socket.local_addr().unwrap();
        tokio::spawn(serve(socket, Router::new(), Duration::from_millis(50)));
        for request in ["", "GET /healthz HTTP/1.1\r\n"] {
            assert_eq!(exchange(server, request).await, "");
        }
        // Each of them gives its place to the next.
        futures::future::join_all((0..MOST_CONNECTIONS).map(|_| exchange(server, ""))).await;
    }
}
