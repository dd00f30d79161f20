//! Which certificates are taken, and which are refused.

use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    KeyUsagePurpose, NameConstraints, SanType, date_time_ymd,
};
use rustls::version::{TLS12, TLS13};
use serde_json::json;

use super::front::{P256, Pair, authority, make};
use super::{Client, as_is, base64};

fn expired(params: &mut CertificateParams) {
    params.not_after = date_time_ymd(2001, 1, 1);
}

fn early(params: &mut CertificateParams) {
    params.not_before = date_time_ymd(2999, 1, 1);
}

fn elsewhere(params: &mut CertificateParams) {
    params.subject_alt_names = vec![SanType::DnsName("other.example".try_into().unwrap())];
}

fn for_clients(params: &mut CertificateParams) {
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
}

fn last_authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
}

fn barred_from_loopback(params: &mut CertificateParams) {
    let excluded_subtrees = vec![GeneralSubtree::IpAddress("127.0.0.0/8".parse().unwrap())];
    params.name_constraints = Some(NameConstraints { permitted_subtrees: Vec::new(), excluded_subtrees });
}

fn confined_to_loopback(params: &mut CertificateParams) {
    let permitted_subtrees = vec![GeneralSubtree::IpAddress("127.0.0.0/8".parse().unwrap())];
    params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
}

fn not_for_signing(params: &mut CertificateParams) {
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
}

fn add_critical(params: &mut CertificateParams, oid: &[u64], content: &[u8]) {
    let mut extension = CustomExtension::from_oid_content(oid, content.into());
    extension.set_criticality(true);
    params.custom_extensions.push(extension);
}

fn with_unknown_demand(params: &mut CertificateParams) {
    add_critical(params, &[1, 3, 9999, 1], &[5, 0]);
}

/// Names the policy 1.2.3.4.
fn with_policy(params: &mut CertificateParams) {
    add_critical(params, &[2, 5, 29, 32], &[0x30, 7, 0x30, 5, 6, 3, 42, 3, 4]);
}

/// Inhibits both the mapping of policies and the policy that stands for any.
fn with_policy_limits(params: &mut CertificateParams) {
    add_critical(params, &[2, 5, 29, 36], &[0x30, 3, 0x81, 1, 0]);
    add_critical(params, &[2, 5, 29, 54], &[2, 1, 0]);
}

/// What a server presents and the authority that a kubeconfig names, for servers that are to be trusted.
pub fn trusted_servers() -> Vec<(&'static str, Pair, String)> {
    let root = make("root", None, &[authority]);
    let between = make("between", Some(&root), &[authority]);
    let leaf = make("leaf", Some(&between), &[]);
    let marked = make("marked", Some(&between), &[authority]);
    let plain = make("plain", None, &[]);
    let stale_bundle = make("root", None, &[authority, expired]).pem() + &root.pem();
    let confined = make("confined", None, &[authority, confined_to_loopback]);
    let ruled = make("ruled", Some(&root), &[authority, with_policy, with_policy_limits]);
    vec![
        ("an intermediate with policies", make("leaf", Some(&ruled), &[]).followed_by(&ruled), root.pem()),
        ("an authority with policies", make("leaf", Some(&ruled), &[]).pair, ruled.pem()),
        ("an authority with name constraints", make("leaf", Some(&confined), &[]).pair, confined.pem()),
        ("a chain", leaf.followed_by(&between), root.pem()),
        ("an intermediate as the authority", leaf.pair.clone(), between.pem()),
        ("a leaf as the authority", leaf.pair.clone(), leaf.pem()),
        ("a self-signed authority", root.pair.clone(), root.pem()),
        ("a self-signed leaf", plain.pair.clone(), plain.pem()),
        ("a leaf that is marked as an authority", marked.followed_by(&between), root.pem()),
        ("a bundle with an expired root", leaf.followed_by(&between), stale_bundle),
    ]
}

/// The same for servers that are not, after the cause that Windlass is to name.
pub fn untrusted_servers() -> Vec<(&'static str, Pair, String)> {
    let mut servers = Vec::new();
    let root = make("root", None, &[authority]);
    let faults: [(_, fn(&mut CertificateParams)); 5] = [
        ("expired", expired),
        ("not valid before", early),
        ("not valid for name", elsewhere),
        ("server", for_clients),
        ("has the critical extension 1.3.9999.1", with_unknown_demand),
    ];
    for (cause, fault) in faults {
        let own = make("own", None, &[authority, fault]);
        servers.push((cause, own.pair.clone(), own.pem()));
        servers.push((cause, make("leaf", Some(&root), &[fault]).pair, root.pem()));
    }
    let (forger, leaf) = (make("root", None, &[authority]), make("leaf", Some(&root), &[]));
    let old = make("old", None, &[authority, expired]);
    let barred = make("barred", None, &[authority, barred_from_loopback]);
    let last = make("last", None, &[last_authority]);
    let too_deep = make("deep", Some(&last), &[authority]);
    let unfit = make("unfit", Some(&root), &[authority, not_for_signing]);
    let demanding = make("demanding", None, &[authority, with_unknown_demand]);
    for marks in [&[][..], &[authority as fn(&mut CertificateParams)]] {
        let signed_by = |signer| make("server", Some(signer), marks);
        servers.extend([
            ("certificate", signed_by(&forger).followed_by(&forger), root.pem()),
            ("unknown authority", signed_by(&leaf).pair, leaf.pem()),
            ("certificate", signed_by(&leaf).followed_by(&leaf), root.pem()),
            ("unknown authority", signed_by(&unfit).followed_by(&unfit), root.pem()),
            ("demanding\" has the critical extension", signed_by(&demanding).pair, demanding.pem()),
            ("expired", signed_by(&old).pair, old.pem()),
            ("certificate", signed_by(&barred).pair, barred.pem()),
            ("certificate", signed_by(&too_deep).followed_by(&too_deep), last.pem()),
        ]);
    }
    servers.push(("unknown authority", forger.pair.clone(), root.pem()));
    servers.push(("does not fit the key", Pair { key: forger.pair.key, ..root.pair.clone() }, root.pem()));
    servers
}

fn trust(client: &Client, server: String, authority: &str) {
    client.configure(&json!({"server": server, "certificate-authority-data": base64(authority)}), &client.admin);
}

#[test]
fn a_server_is_trusted_as_by_kubectl() {
    let client = Client::new();
    for (what, pair, authority) in trusted_servers() {
        println!("{what}");
        trust(&client, client.front(&pair, &TLS13), &authority);
        client.both_list(as_is);
    }
    let old_root = client.openssl("old-root", P256, None, 1);
    trust(&client, client.front(&client.openssl("server", P256, Some("old-root"), 3), &TLS12), &old_root.certificate);
    client.both_list(as_is);
}

#[test]
fn a_server_is_refused_as_by_kubectl() {
    let client = Client::new();
    for (row, (cause, pair, authority)) in untrusted_servers().into_iter().enumerate() {
        println!("row {row}");
        trust(&client, client.front(&pair, &TLS13), &authority);
        client.both_fail(as_is).stderr_has("invalid peer certificate").stderr_has(cause);
    }
}

#[test]
fn a_server_of_version_1_has_no_name_and_must_have_its_key_even_if_it_is_not_verified() {
    let client = Client::new();
    let old = client.openssl("old", P256, None, 1);
    trust(&client, client.front(&old, &TLS13), &old.certificate);
    client.both_fail(as_is).stderr_has("no subject alternative name");
    let stolen = Pair { key: make("thief", None, &[]).pair.key, ..old.clone() };
    for version in [&TLS12, &TLS13] {
        let use_server = |pair| {
            let cluster = json!({"server": client.front(pair, version), "insecure-skip-tls-verify": true});
            client.configure(&cluster, &client.admin);
        };
        use_server(&old);
        client.both_list(as_is);
        use_server(&stolen);
        client.both_fail(as_is).stderr_has("does not fit the key");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn without_an_authority_the_systems_are_trusted() {
    let client = Client::new();
    let root = make("root", None, &[authority]);
    client.app.write("system.crt", &root.pem());
    for pair in [make("leaf", Some(&root), &[]).pair, root.pair.clone()] {
        client.configure(&json!({"server": client.front(&pair, &TLS13)}), &client.admin);
        client.both_list(|run| run.env("SSL_CERT_FILE", "system.crt"));
    }
    client.both_fail(as_is).stderr_has("certificate");

    let (leaf, old) = (make("leaf", Some(&root), &[]), make("old", None, &[authority, expired]));
    for (signer, cause) in [(leaf, "unknown authority"), (old, "expired")] {
        client.app.write("system.crt", &signer.pem());
        let server = client.front(&make("server", Some(&signer), &[]).pair, &TLS13);
        client.configure(&json!({"server": server}), &client.admin);
        client.both_fail(|run| run.env("SSL_CERT_FILE", "system.crt")).stderr_has(cause);
    }
}

#[test]
fn a_critical_extension_that_only_kubectl_takes_is_named() {
    let client = Client::new();
    let root = make("root", None, &[authority]);
    trust(&client, client.front(&make("leaf", Some(&root), &[with_policy]).pair, &TLS13), &root.pem());
    client.kubectl().succeeds();
    client.plan().fails().stderr_has("has the critical extension certificatePolicies");
}

fn present(client: &Client, pair: &Pair) {
    let user = json!({"client-certificate-data": base64(&pair.certificate), "client-key-data": base64(&pair.key)});
    client.configure(&client.cluster, &user);
}

#[test]
fn a_client_certificate_may_be_of_version_1_and_its_key_of_any_format() {
    let client = Client::new();
    for key in ["rsa:2048", "ed25519", "ec -pkeyopt ec_paramgen_curve:P-384"] {
        let pair = client.openssl("user", key, Some(&client.sandbox_signer()), 1);
        present(&client, &pair);
        client.both_list(as_is);
        if key != "ed25519" {
            let traditional =
                client.app.program("openssl").args("pkey -in user.key -traditional -text").succeeds().stdout;
            let mislabelled = traditional.replace("RSA PRIVATE", "PRIVATE").replace("EC PRIVATE", "RSA PRIVATE");
            let both = format!("{}{mislabelled}", pair.certificate);
            present(&client, &Pair { certificate: both.clone(), key: both });
            client.both_list(as_is);
        }
    }
}

#[test]
fn a_client_key_that_cannot_be_used_is_explained_and_not_shown() {
    let client = Client::new();
    let pair = client.openssl("user", P256, Some(&client.sandbox_signer()), 3);
    let encrypted =
        client.app.program("openssl").args("pkey -in user.key -aes128 -passout pass:word").succeeds().stdout;
    for (key, cause) in [
        (make("other", None, &[]).pair.key, "does not belong"),
        (encrypted, "encrypted"),
        (pair.key.replace("-----", ""), "not a PEM private key"),
    ] {
        present(&client, &Pair { key: key.clone(), ..pair.clone() });
        client.both_fail(as_is).stderr_has(cause).stderr_has(".kube/config").never_says(key.lines().nth(2).unwrap());
    }
}

#[test]
fn a_key_that_only_kubectl_supports_is_named() {
    let client = Client::new();
    for (key, name) in [("ec -pkeyopt ec_paramgen_curve:P-521", "P-521"), ("rsa:1024", "RSA key of 1024 bits")] {
        present(&client, &client.openssl("user", key, Some(&client.sandbox_signer()), 3));
        client.kubectl().succeeds();
        client.plan().fails().stderr_has(name);

        let root = client.openssl("root", key, None, 1);
        let server = client.openssl("server", P256, Some("root"), 3);
        trust(&client, client.front(&server, &TLS13), &root.certificate);
        client.kubectl().succeeds();
        client.plan().fails().stderr_has(name);

        let front = client.front(&Pair { key: server.key, ..root.clone() }, &TLS13);
        trust(&client, front.clone(), &root.certificate);
        client.plan().fails().stderr_has(name);
        client.configure(&json!({"server": front, "insecure-skip-tls-verify": true}), &client.admin);
        client.list().succeeds();
    }
}
