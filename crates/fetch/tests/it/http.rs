use std::fs;
use std::time::Duration;

use tempfile::NamedTempFile;
use windlass_fetch::http;

use crate::server::{Protocol, Server};

/// Returns the debug log of `work`, which runs on another thread than the server.
async fn log_of(work: impl FnOnce() + Send + 'static) -> String {
    let file = NamedTempFile::new().unwrap();
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(file.reopen().unwrap());
    tokio::task::spawn_blocking(|| tracing::subscriber::with_default(log.finish(), work)).await.unwrap();
    fs::read_to_string(file).unwrap()
}

#[tokio::test]
async fn the_host_of_a_download_is_logged_and_that_of_a_probe_is_not() {
    let server = Server::start().await;
    let url = server.url(Protocol::Dumb, "absent");
    let timeout = Duration::from_secs(60);
    let log = log_of(move || {
        assert!(http::get(&url, timeout).is_err());
        assert!(http::client(&url, timeout, false).build().new_agent().get(&url).call().is_err());
    });
    let log = log.await;
    let requests = log.lines().filter(|line| line.contains("HTTP request"));
    let has_host: Vec<_> = requests.map(|line| line.contains("127.0.0.1")).collect();
    assert_eq!(has_host, [true, false], "{log}");
}
