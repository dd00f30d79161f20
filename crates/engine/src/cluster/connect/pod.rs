//! The cluster that this process runs in, and its pod's service account.

use std::path::Path;
use std::{env, fs};

use windlass_manifest::{Diagnostic, Node};

use super::address::Address;
use super::entries::{Pem, Server, User};
use super::{Context, IN_CLUSTER, proxy};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn is_inside() -> bool {
    variable("KUBERNETES_SERVICE_HOST").is_some()
}

pub fn context() -> Result<Context, Diagnostic> {
    let error = Diagnostic::error("no cluster is configured: there is no current context")
        .hint("set KUBECONFIG, pass --kubeconfig or --context, or start one with `windlass sandbox up`");
    let Some(host) = variable("KUBERNETES_SERVICE_HOST") else { return Err(error) };
    let unusable = |why: &str| error.clone().note(format!("this pod's service account cannot be used: {why}"));
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let address = variable("KUBERNETES_SERVICE_PORT").and_then(|port| match port.as_str() {
        "443" => Address::parse(&host, "https"),
        _ => Address::parse(&format!("{host}:{port}"), "https"),
    });
    let address = address.ok_or_else(|| unusable("KUBERNETES_SERVICE_HOST and _PORT give no address"))?;
    let account = Path::new(ACCOUNT);
    let token = account.join("token");
    fs::metadata(&token).map_err(|why| unusable(&format!("{}: {why}", token.display())).caused_by(why))?;
    let namespace = variable("POD_NAMESPACE").or_else(|| fs::read_to_string(account.join("namespace")).ok());
    let namespace = namespace.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or("default");
    let server = Server {
        proxy: proxy::choose(None, &address.uri)?,
        address,
        authority: Some(Pem::File(account.join("ca.crt"))),
        skips_verification: false,
        tls_name: None,
        disables_compression: false,
        for_plugin: Node::default(),
        position: None,
    };
    let user = User { token_file: Some(token), ..User::default() };
    Ok(Context { name: IN_CLUSTER.into(), namespace: namespace.into(), server, user })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
