//! A small server to put before the real registry, for what that one does not do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::registry::Registry;

pub struct Request {
    /// The server's own `127.0.0.1:PORT`.
    pub host: String,
    pub method: String,
    pub path: String,
    pub authorization: String,
    pub body: Vec<u8>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, header: &str, body: &str) -> Self {
        Self { status, headers: header.lines().map(String::from).collect(), body: body.into() }
    }
}

impl Request {
    /// Lets the registry at `host` answer.
    pub fn pass_to(&self, host: &str) -> Reply {
        let (status, head, body) = Registry::request(host, &self.method, &self.path["/v2/".len()..], &self.body);
        let headers = head.lines().skip(1).filter(|line| !line.starts_with("Content-Length"));
        Reply { status, headers: headers.map(String::from).collect(), body }
    }
}

/// Starts a server, and returns its `127.0.0.1:PORT`.
pub fn serve(answer: impl Fn(&Request) -> Reply + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let Reply { status, mut headers, body } = answer(&read(&stream));
            headers.extend([format!("Content-Length: {}", body.len()), "Connection: close".into()]);
            let head = format!("HTTP/1.1 {status} -\r\n{}\r\n\r\n", headers.join("\r\n"));
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    host
}

fn read(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(&format!("{name}: "))).unwrap_or_default();
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    let words: Vec<_> = head[0].split(' ').collect();
    let host = stream.local_addr().unwrap().to_string();
    Request {
        host,
        method: words[0].into(),
        path: words[1].into(),
        authorization: header("authorization").into(),
        body,
    }
}
