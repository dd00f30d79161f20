//! `proxy-url`, HTTPS_PROXY and NO_PROXY.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::{Client, as_is};
use crate::support::Run;

/// An HTTP proxy that opens tunnels to this machine.
pub struct Proxy {
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = proxy.requests.clone();
        thread::spawn(move || {
            for mut near in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&near).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = lines.collect::<Vec<_>>().join("\n");
                let port = request.split(' ').nth(1).and_then(|target| target.rsplit(':').next()?.parse().ok());
                requests.lock().unwrap().push(request);
                let Some(port) = port else { continue };
                let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
                // A client may drop a connection that it turns out not to need.
                let _ = near.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                relay(&near, &far);
                relay(&far, &near);
            }
        });
        proxy
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Runs kubectl and Windlass, which must agree on whether to use this proxy. Returns Windlass's requests.
    #[track_caller]
    fn requests_of(&self, client: &Client, with: impl Fn(Run) -> Run) -> Vec<String> {
        let [kubectl, windlass] = [client.kubectl(), client.plan()].map(|run| {
            with(run).succeeds();
            std::mem::take(&mut *self.requests.lock().unwrap())
        });
        assert_eq!(windlass.is_empty(), kubectl.is_empty(), "kubectl sent {kubectl:?}, Windlass {windlass:?}");
        windlass
    }
}

/// Starts a SOCKS proxy to this machine, and returns its address. `login` is the `USER PASSWORD` that it wants.
pub fn socks(login: Option<&'static str>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || listener.incoming().for_each(|near| drop(serve_socks(&near.unwrap(), login))));
    address
}

fn serve_socks(mut near: &TcpStream, login: Option<&str>) -> io::Result<()> {
    let read = |mut from: &TcpStream, length: u8| {
        let mut bytes = vec![0; length.into()];
        from.read_exact(&mut bytes).map(|()| bytes)
    };
    let method = if login.is_some() { 2 } else { 0 };
    if !read(near, read(near, 2)?[1])?.contains(&method) {
        return near.write_all(&[5, 0xff]);
    }
    near.write_all(&[5, method])?;
    if let Some(login) = login {
        let given = [read(near, read(near, 2)?[1])?, read(near, read(near, 1)?[0])?].join(&b' ');
        if given != login.as_bytes() {
            return near.write_all(&[1, 1]);
        }
        near.write_all(&[1, 0])?;
    }
    let is_name = read(near, 4)?[3] == 3;
    read(near, if is_name { read(near, 1)?[0] } else { 4 })?;
    let port = read(near, 2)?;
    let far = TcpStream::connect(("127.0.0.1", u16::from_be_bytes([port[0], port[1]])))?;
    near.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    relay(near, &far);
    relay(&far, near);
    Ok(())
}

fn relay(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    });
}

#[test]
fn the_kubeconfigs_proxy_is_always_used_with_its_password() {
    let client = Client::new();
    let proxy = Proxy::start();
    let url = format!("http://me:secret@{}", proxy.address);
    client.configure(&client.cluster_with(json!({"proxy-url": url})), &client.admin);
    let requests = proxy.requests_of(&client, |run| run.env("NO_PROXY", "*"));
    assert!(
        requests[0].starts_with("CONNECT 127.0.0.1:") && requests[0].contains("Basic bWU6c2VjcmV0"),
        "{requests:?}"
    );
}

#[test]
fn the_environments_proxy_is_not_used_for_loopback() {
    let client = Client::new();
    let proxy = Proxy::start();
    for host in ["127.0.0.1", "localhost"] {
        let server = client.app.cluster().sandbox().server().replace("127.0.0.1", host);
        client.configure(&client.cluster_with(json!({"server": server})), &client.admin);
        assert_eq!(proxy.requests_of(&client, |run| run.env("HTTPS_PROXY", proxy.url())), [""; 0]);
    }
}

#[test]
fn the_environments_proxy_is_used_unless_no_proxy_names_the_server() {
    let client = Client::new();
    let proxy = Proxy::start();
    // This address leads to the sandbox too, but does not count as loopback.
    let server = client.app.cluster().sandbox().server().replace("127.0.0.1", "0.0.0.0");
    client.configure(&client.cluster_with(json!({"server": server, "tls-server-name": "localhost"})), &client.admin);
    let with_port = server.replace("https://", "");
    for (variable, url, no_proxy, is_used) in [
        ("HTTPS_PROXY", proxy.url(), "", true),
        ("https_proxy", proxy.url(), "example.com,10.0.0.0/8", true),
        ("HTTPS_PROXY", proxy.address.clone(), ",", true),
        ("HTTPS_PROXY", proxy.url(), "0.0.0.0:1", true),
        ("HTTP_PROXY", proxy.url(), "", false),
        ("HTTPS_PROXY", proxy.url(), "example.com, 0.0.0.0", false),
        ("HTTPS_PROXY", proxy.url(), "0.0.0.0/8", false),
        ("HTTPS_PROXY", proxy.url(), &with_port, false),
        ("HTTPS_PROXY", proxy.url(), "*", false),
    ] {
        let requests = proxy.requests_of(&client, |run| run.env(variable, &url).env("NO_PROXY", no_proxy));
        assert_eq!(!requests.is_empty(), is_used, "{variable}={url} NO_PROXY={no_proxy}");
    }
}

#[test]
fn a_socks_proxy_gets_its_password_if_it_wants_one() {
    let client = Client::new();
    let through = |url: String| client.configure(&client.cluster_with(json!({"proxy-url": url})), &client.admin);
    let guarded = socks(Some("me@corp p@ss:w/rd"));
    for address in [&guarded, &socks(None)] {
        through(format!("socks5://me%40corp:p@ss:w%2Frd@{address}"));
        client.both_list(as_is);
    }
    through(format!("socks5h://me%40corp:p@ss:w%2Frd@{guarded}"));
    client.list().succeeds();
    for password in ["wrong-secret", "wrong-secret/unescaped"] {
        through(format!("socks5://me:{password}@{guarded}"));
        client.both_fail(as_is).stderr_has("proxy").never_says("wrong-secret");
    }
}

#[test]
fn a_proxy_is_sent_the_requests_for_a_server_without_tls() {
    let client = Client::new();
    let proxy = Proxy::start();
    let server = client.app.cluster().sandbox().server().replace("https", "http");
    let cluster = json!({"server": server, "proxy-url": format!("http://me:secret@{}", proxy.address)});
    // Such a server needs no user.
    client.app.write(".kube/config", &super::kubeconfig(&cluster, &json!({})).to_string().replace("users", "none"));
    for run in [client.kubectl(), client.list()] {
        run.fails();
        let request = std::mem::take(&mut *proxy.requests.lock().unwrap()).remove(0);
        assert!(request.starts_with(&format!("GET {server}/")) && request.contains("Basic bWU6c2VjcmV0"), "{request}");
    }
}
