//! Publishes files as an artifact.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use ureq::http::Method;
use windlass_manifest::Diagnostic;

use super::connection::{Call, Connection, Purpose};
use super::login::with_query;
use super::manifest::{OCI_MANIFEST, digest_of};
use super::{Contents, Repository};
use crate::http;

/// The one type of layer that both Flux and Argo CD read without being told to.
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
/// An image's type of configuration, which every registry takes.
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";

/// Sends the files under `tag`, and returns the artifact's digest. The same files always have the same digest.
pub fn push(contents: &Contents, repository: &Repository, tag: &str) -> Result<String, Diagnostic> {
    let outcome = send(contents, &connect(repository), tag);
    outcome.map_err(|problem| Diagnostic {
        message: format!("cannot push to {repository}: {}", problem.message),
        ..problem
    })
}

/// As with Docker and Flux, a registry on this machine need not speak TLS.
fn connect(repository: &Repository) -> Connection {
    let connection = Connection::new(repository.clone(), Purpose::Push);
    let host = repository.host.rsplit_once(':').map_or(repository.host.as_str(), |(host, _)| host);
    let origin = repository.origin();
    if !repository.plain_http && http::is_loopback(host) {
        let mut plain = repository.clone();
        plain.plain_http = true;
        let outcome = connection.follow(&Call::new(Method::GET, format!("{origin}/v2/")), &origin, None);
        if outcome.is_err_and(|problem| !problem.message.contains("certificate")) {
            return Connection::new(plain, Purpose::Push);
        }
    }
    connection
}

fn send(contents: &Contents, connection: &Connection, tag: &str) -> Result<String, Diagnostic> {
    let cannot_pack = |why: io::Error| Diagnostic::error(format!("cannot pack the files: {why}")).caused_by(why);
    let tar = contents.tar().map_err(cannot_pack)?;
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    let layer = packer.write_all(&tar).and_then(|()| packer.finish()).map_err(cannot_pack)?;
    let config = json!({"architecture": "", "os": "", "rootfs": {"diff_ids": [digest_of(&tar)], "type": "layers"}});
    let manifest = json!({
        "config": upload(connection, CONFIG, config.to_string().as_bytes())?,
        "layers": [upload(connection, LAYER, &layer)?],
        "mediaType": OCI_MANIFEST,
        "schemaVersion": 2,
    });
    let manifest = manifest.to_string();
    put(connection, connection.url(&format!("manifests/{tag}")), OCI_MANIFEST, manifest.as_bytes())?;
    Ok(digest_of(manifest.as_bytes()))
}

/// Sends a blob unless the registry has it, and returns its descriptor.
fn upload(connection: &Connection, media_type: &str, bytes: &[u8]) -> Result<Value, Diagnostic> {
    let digest = digest_of(bytes);
    if connection.send(&Call::new(Method::HEAD, connection.url(&format!("blobs/{digest}"))))?.status() != 200 {
        let start = Call { body: Some(&[]), ..Call::new(Method::POST, connection.url("blobs/uploads/")) };
        let answer = connection.send(&start)?.successful()?;
        let location =
            answer.header("location").ok_or_else(|| Diagnostic::error("the registry names no place for it"))?;
        let url = with_query(&answer.resolve(location), &[("digest", &digest)]);
        put(connection, url, "application/octet-stream", bytes)?;
    }
    Ok(json!({"digest": digest, "mediaType": media_type, "size": bytes.len()}))
}

fn put(connection: &Connection, url: String, content_type: &str, body: &[u8]) -> Result<(), Diagnostic> {
    let call = Call { headers: vec![("content-type", content_type)], body: Some(body), ..Call::new(Method::PUT, url) };
    connection.send(&call)?.successful().map(drop)
}
