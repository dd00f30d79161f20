//! `proxy-url`, HTTPS_PROXY and NO_PROXY.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::Client;
use crate::support::Run;

/// An HTTP proxy that leads to the sandbox, whatever it is asked for.
struct Proxy {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    fn start(client: &Client) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (requests, server) =
            (proxy.requests.clone(), client.app.cluster().sandbox().server().replace("https://", ""));
        thread::spawn(move || {
            for mut near in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&near).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = lines.collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(request);
                let far = TcpStream::connect(&server).unwrap();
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
    let proxy = Proxy::start(&client);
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
    let proxy = Proxy::start(&client);
    for host in ["127.0.0.1", "localhost"] {
        let server = client.app.cluster().sandbox().server().replace("127.0.0.1", host);
        client.configure(&client.cluster_with(json!({"server": server})), &client.admin);
        assert_eq!(proxy.requests_of(&client, |run| run.env("HTTPS_PROXY", proxy.url())), [""; 0]);
    }
}

#[test]
fn the_environments_proxy_is_used_unless_no_proxy_names_the_server() {
    let client = Client::new();
    let proxy = Proxy::start(&client);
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
