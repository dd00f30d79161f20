//! The server that the sample fleet's canary is measured against. Its numbers are made up, and always good enough.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::routing::{MethodRouter, get};
use serde_json::json;
use tokio::net::TcpListener;
use windlass_manifest::Diagnostic;

use super::cannot;

const SUCCESS_PERCENT: [f64; 7] = [99.52, 99.71, 99.64, 99.88, 99.93, 99.86, 99.95];
const LATENCY_MS: [f64; 7] = [212.0, 184.0, 191.0, 163.0, 148.0, 155.0, 142.0];

/// Serves on a free port of loopback for as long as the runtime lives, and returns the address.
pub async fn serve() -> Result<SocketAddr, Diagnostic> {
    let cannot_listen = cannot("serve the sample metrics");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(&cannot_listen)?;
    let address = listener.local_addr().map_err(&cannot_listen)?;
    let routes =
        Router::new().route("/success-percent", series(SUCCESS_PERCENT)).route("/latency-p95-ms", series(LATENCY_MS));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

/// Answers each request with the next of the values, round and round.
fn series(values: [f64; 7]) -> MethodRouter {
    let asked = Arc::new(AtomicUsize::new(0));
    get(move || {
        let body = json!({"value": values[asked.fetch_add(1, Relaxed) % values.len()]}).to_string();
        std::future::ready(([("content-type", "application/json")], body))
    })
}
