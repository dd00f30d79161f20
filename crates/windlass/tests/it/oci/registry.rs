//! A real registry on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// It is killed when dropped.
pub struct Registry {
    /// `127.0.0.1:PORT`
    pub host: String,
    process: Child,
}

impl Registry {
    pub fn start() -> Self {
        let mut command = Command::new("crane");
        command.args(["registry", "serve", "--address", "127.0.0.1:0"]).stderr(Stdio::piped());
        let mut process = command.spawn().expect("scripts/test installs crane");
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let line = log.next().unwrap().unwrap();
        let port: u16 = line.rsplit(' ').next().unwrap().parse().expect(&line);
        std::thread::spawn(move || log.count());
        Self { host: format!("127.0.0.1:{port}"), process }
    }

    pub fn url(&self, repository: &str) -> String {
        format!("oci://{}/{repository}", self.host)
    }

    /// Sends a request for a path below `/v2/`, and returns the answer's status, head and body.
    pub fn request(host: &str, method: &str, path: &str, body: &[u8]) -> (u16, String, Vec<u8>) {
        let mut stream = TcpStream::connect(host).unwrap();
        let kind = serde_json::from_slice::<Value>(body).unwrap_or_default()["mediaType"].clone();
        let kind = kind.as_str().unwrap_or(MANIFEST);
        write!(
            stream,
            "{method} /v2/{path} HTTP/1.0\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )
        .unwrap();
        stream.write_all(body).unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        let end = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        let head = String::from_utf8(answer[..end].to_vec()).unwrap();
        (head[9..12].parse().unwrap(), head, answer[end + 4..].to_vec())
    }

    pub fn manifest(&self, repository: &str, tag: &str) -> Vec<u8> {
        let (status, _, body) = Self::request(&self.host, "GET", &format!("{repository}/manifests/{tag}"), b"");
        assert_eq!(status, 200, "{tag}");
        body
    }

    pub fn put_manifest(&self, repository: &str, tag: &str, manifest: &[u8]) {
        assert_eq!(Self::request(&self.host, "PUT", &format!("{repository}/manifests/{tag}"), manifest).0, 201);
    }

    /// Makes a layer of each file, as `oras push` does.
    pub fn put_files(&self, repository: &str, tag: &str, files: &[(&str, &[u8])]) {
        let layer = |(name, bytes): &(&str, &[u8])| {
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
            let path = format!("{repository}/blobs/uploads/?digest={digest}");
            assert_eq!(Self::request(&self.host, "POST", &path, bytes).0, 201);
            let annotations = json!({"org.opencontainers.image.title": name});
            let media_type = "application/vnd.oci.image.layer.v1.tar";
            json!({"mediaType": media_type, "digest": digest, "size": bytes.len(), "annotations": annotations})
        };
        let manifest = json!({"schemaVersion": 2, "layers": files.iter().map(layer).collect::<Vec<_>>()});
        self.put_manifest(repository, tag, manifest.to_string().as_bytes());
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
