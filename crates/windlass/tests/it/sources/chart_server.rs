//! A chart repository and an OCI registry on loopback, both served from one directory.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::TestApp;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct ChartServer {
    /// `127.0.0.1:PORT`
    pub host: String,
    root: PathBuf,
}

impl ChartServer {
    pub fn start(app: &TestApp) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), root: app.dir().join("served") };
        let root = server.root.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| answer(stream, &root)));
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    /// Adds the chart to the repository, and to the registry as `charts/NAME`.
    pub fn publish(&self, app: &TestApp, chart: impl AsRef<Path>, name: &str, version: &str) {
        app.program("helm").args("package -d served --version").arg(version).arg(chart.as_ref()).succeeds();
        app.program("helm").args("repo index served").succeeds();
        let store = |place: &str, media_type: &str, bytes: &[u8]| -> Value {
            app.write(&format!("served/v2/charts/{name}/{place}/{}", digest(bytes)), "");
            fs::write(self.root.join(format!("v2/charts/{name}/{place}/{}", digest(bytes))), bytes).unwrap();
            json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
        };
        let config = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
        let archive = fs::read(self.root.join(format!("{name}-{version}.tgz"))).unwrap();
        let manifest = json!({
            "schemaVersion": 2,
            "config": store("blobs", "application/vnd.cncf.helm.config.v1+json", config.as_bytes()),
            "layers": [store("blobs", "application/vnd.cncf.helm.chart.content.v1.tar+gzip", &archive)],
        });
        store("manifests", MANIFEST, manifest.to_string().as_bytes());
        app.write(&format!("served/v2/charts/{name}/manifests/{version}"), &manifest.to_string());
    }
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn answer(mut stream: TcpStream, root: &Path) {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let Some([method, path, ..]) =
        head.first().and_then(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split(' '))).ok())
    else {
        return;
    };
    let (status, body) = fs::read(root.join(&path[1..])).map_or((404, Vec::new()), |body| (200, body));
    let media_type = if path.contains("/manifests/") { MANIFEST } else { "application/octet-stream" };
    let headers =
        format!("Content-Type: {media_type}\r\nDocker-Content-Digest: {}\r\nConnection: close", digest(&body));
    let _ = write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\nContent-Length: {}\r\n\r\n", body.len());
    if method != "HEAD" {
        let _ = stream.write_all(&body);
    }
}
