//! Which proxy leads to the API server, by the rules of Go's HTTP client.

use std::env;
use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use windlass_manifest::Diagnostic;

use super::address::{self, Address};

/// Returns the proxy that leads to `server`, if any. The kubeconfig's `proxy-url` always holds, and the environment's
/// proxy has exceptions.
pub fn choose(configured: Option<&str>, server: &Uri) -> Result<Option<Address>, Diagnostic> {
    let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let (source, url) = match (configured, variable(name)) {
        (Some(url), _) => ("the kubeconfig's proxy-url", url.to_owned()),
        (None, Some(url)) if !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => (name, url),
        _ => return Ok(None),
    };
    match Address::parse(&url, "http") {
        Some(url) if matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") => Ok(Some(url)),
        // The URL is not quoted, since it may hold a password.
        _ => {
            Err(Diagnostic::error(format!("{source} is not an http, https or socks5 URL")).hint("correct or remove it"))
        }
    }
}

/// Reads an environment variable in upper case, or else in lower case. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()].iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()))
}

/// Whether `server` is reached directly: because it is on this machine, or because `no_proxy` covers it.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = address::host(server).to_lowercase();
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        || no_proxy.to_lowercase().split(',').any(|entry| covers(entry.trim(), &host, port))
}

/// Whether one entry of `NO_PROXY` covers a host and port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        Some((name, only)) if only.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        (Some(address), _) => name.parse() == Ok(address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, want) in [
            ("api.corp.example", "", false),
            ("api.corp.example", "corp.example", true),
            ("API.corp.example", " , Corp.Example ,", true),
            ("api.corp.example", "orp.example", false),
            ("api.corp.example", "*.corp.example", true),
            ("corp.example", ".corp.example", false),
            ("corp.example", "corp.example:443", true),
            ("corp.example:6443", "corp.example:443", false),
            ("corp.example", "other,*", true),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7", "2.7,192.0.3.0/24", false),
            ("[2001:db8::1]", "2001:db8:0::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[::1]", "", true),
            ("127.0.0.2", "", true),
        ] {
            let url = Address::parse(server, "https").unwrap().uri;
            assert_eq!(is_exempt(&url, no_proxy), want, "{server} with {no_proxy}");
        }
    }
}
