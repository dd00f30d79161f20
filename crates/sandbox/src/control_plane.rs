//! The command lines of the four Kubernetes programs. They run in the sandbox's directory, and every path is relative
//! to it, since the path of a Unix socket may not be longer than about 100 bytes.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::credentials::{ACCOUNTS_KEY, ACCOUNTS_PUBLIC_KEY, Access, CA_CERT, CA_KEY, SERVER_CERT, SERVER_KEY, TOKENS};
use crate::directory::write;
use crate::error::Error;
use crate::programs::Programs;

/// Where the API server sends whatever it addresses to a node, a pod or a Service. Without this it would dial
/// 10.x addresses for webhooks and aggregated APIs, and reach whatever has them on the user's network.
pub const CLUSTER_SOCKET: &str = "cluster.sock";

/// etcd has no authentication, so it gets no TCP port. It wants its sockets named like `host:port`.
const ETCD_CLIENTS: &str = "unix://etcd-clients:0";
const ETCD_PEERS: &str = "unix://etcd-peers:0";

const EGRESS: &str = "egress.json";
const CONTROLLERS_KUBECONFIG: &str = "pki/controllers.kubeconfig";

pub fn write_configuration(dir: &Path, access: &Access) -> Result<(), Error> {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": CLUSTER_SOCKET}}});
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    write(&dir.join(EGRESS), &egress.to_string())?;
    write(&dir.join(CONTROLLERS_KUBECONFIG), &access.kubeconfig())
}

pub fn etcd(programs: &Programs) -> Command {
    let mut etcd = command(
        &programs.etcd,
        &[
            ("data-dir", "etcd"),
            ("unsafe-no-fsync", "true"),
            ("enable-grpc-gateway", "false"),
            ("listen-client-urls", ETCD_CLIENTS),
            ("advertise-client-urls", ETCD_CLIENTS),
            ("listen-peer-urls", ETCD_PEERS),
            ("initial-advertise-peer-urls", ETCD_PEERS),
            ("initial-cluster", &format!("default={ETCD_PEERS}")),
            // The only member need not wait a second to elect itself.
            ("heartbeat-interval", "50"),
            ("election-timeout", "250"),
        ],
    );
    if cfg!(target_arch = "aarch64") {
        etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    etcd
}

pub fn api_server(programs: &Programs, port: u16) -> Command {
    command(
        &programs.api_server,
        &[
            ("bind-address", "127.0.0.1"),
            ("advertise-address", "127.0.0.1"),
            ("secure-port", &port.to_string()),
            // An endpoint may not be a loopback address.
            ("endpoint-reconciler-type", "none"),
            ("etcd-servers", ETCD_CLIENTS),
            ("egress-selector-config-file", EGRESS),
            ("tls-cert-file", SERVER_CERT),
            ("tls-private-key-file", SERVER_KEY),
            ("client-ca-file", CA_CERT),
            ("token-auth-file", TOKENS),
            ("authorization-mode", "RBAC"),
            ("allow-privileged", "true"),
            ("service-cluster-ip-range", "10.96.0.0/16"),
            ("service-account-issuer", "https://kubernetes.default.svc"),
            ("service-account-key-file", ACCOUNTS_PUBLIC_KEY),
            ("service-account-signing-key-file", ACCOUNTS_KEY),
            ("kubelet-preferred-address-types", "InternalIP"),
            ("kubelet-certificate-authority", CA_CERT),
        ],
    )
}

pub fn controller_manager(programs: &Programs) -> Command {
    controller(
        &programs.controller_manager,
        &[
            // The simulated node sends no heartbeats, and the node lifecycle controller would taint it for that.
            ("controllers", "*,-node-lifecycle-controller"),
            ("service-account-private-key-file", ACCOUNTS_KEY),
            ("root-ca-file", CA_CERT),
            ("cluster-signing-cert-file", CA_CERT),
            ("cluster-signing-key-file", CA_KEY),
            ("flex-volume-plugin-dir", "volume-plugins"),
        ],
    )
}

pub fn scheduler(programs: &Programs) -> Command {
    controller(&programs.scheduler, &[])
}

fn controller(program: &Path, flags: &[(&str, &str)]) -> Command {
    let common = [
        ("kubeconfig", CONTROLLERS_KUBECONFIG),
        ("leader-elect", "false"),
        ("secure-port", "0"),
        ("kube-api-qps", "500"),
        ("kube-api-burst", "1000"),
    ];
    command(program, &[&common, flags].concat())
}

fn command(program: &Path, flags: &[(&str, &str)]) -> Command {
    let mut command = Command::new(program);
    command.args(flags.iter().map(|(name, value)| format!("--{name}={value}")));
    command
}
