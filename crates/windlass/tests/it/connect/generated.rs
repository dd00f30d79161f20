//! Seeded kubeconfigs, each given to kubectl and to Windlass. `WINDLASS_SEEDS=0..200` runs more of them.
//!
//! Windlass must take what kubectl takes, refuse every server that kubectl does not trust, and show no credential.

use std::fs;

use fastrand::Rng;
use rustls::version::{TLS12, TLS13};
use serde_json::{Value, json};

use super::certificates::{trusted_servers, untrusted_servers};
use super::front::{P256, Pair};
use super::oidc::Provider;
use super::proxies::{Proxy, socks};
use super::{Client, base64, kubeconfig};

const PASSWORD: &str = "p%40ss:secret!";

/// What all seeds share.
struct Stock {
    client: Client,
    token: String,
    certificate: Pair,
    provider: Provider,
    proxies: [String; 4],
}

struct Generator<'a> {
    stock: &'a Stock,
    rng: Rng,
}

#[test]
fn what_kubectl_takes_is_taken() {
    let client = Client::new();
    let token = client.account_token();
    let proxies = [
        format!("http://me:{PASSWORD}@{}", Proxy::start().address),
        format!("socks5://me:{PASSWORD}@{}", socks(Some("me p@ss:secret!"))),
        format!("SOCKS5://me:{PASSWORD}@{}", socks(None)),
        format!("socks5://{}/", socks(None)),
    ];
    let certificate = client.openssl("user", P256, Some(&client.sandbox_signer()), 1);
    let stock = Stock { provider: Provider::start(&token, false), client, token, certificate, proxies };
    let Stock { client, token, certificate, .. } = &stock;

    for seed in crate::support::seeds(0..16) {
        // Each program gets a fresh file, since either may spend its refresh token.
        let write = || Generator { stock: &stock, rng: Rng::with_seed(seed) }.write();
        let is_trusted = write();
        let kubectl = client.kubectl().run();
        write();
        println!("seed {seed}: {}", String::from_utf8_lossy(&fs::read(client.app.dir().join(".kube/config")).unwrap()));
        kubectl.exits(if is_trusted { 0 } else { 1 });
        let windlass = client.list().arg("-v").run().exits(if is_trusted { 0 } else { 1 });
        let key = certificate.key.lines().nth(2).unwrap();
        let windlass = windlass.never_says(token).never_says(key).never_says("-secret").never_says("secret!");
        assert_eq!(windlass.stderr.contains("invalid peer certificate"), !is_trusted, "{}", windlass.stderr);
    }
}

impl Generator<'_> {
    /// Writes the kubeconfig and its files, and returns whether its server is to be trusted.
    fn write(mut self) -> bool {
        let client = &self.stock.client;
        let way = self.rng.u8(..6);
        let (server, authority) = if way < 3 {
            (client.app.cluster().sandbox().server().to_owned(), client.sandbox_authority())
        } else {
            let (_, pair, authority) = self.pick(if way == 5 { untrusted_servers() } else { trusted_servers() });
            (client.front(&pair, self.pick(vec![&TLS12, &TLS13])), authority)
        };
        let mut cluster = json!({"server": server + self.pick(vec!["", "/"])});
        self.put_pem(&mut cluster, "certificate-authority", &authority);
        if self.rng.bool() {
            cluster["proxy-url"] = self.pick(self.stock.proxies.to_vec()).into();
        }
        if self.rng.u8(..4) == 0 {
            cluster["tls-server-name"] = if way < 3 { "localhost" } else { "127.0.0.1" }.into();
        }
        if self.rng.u8(..4) == 0 {
            cluster["disable-compression"] = self.rng.bool().into();
        }
        self.pad(&mut cluster, "proxy-url tls-server-name certificate-authority certificate-authority-data");
        cluster["extensions"] =
            self.pick(vec![json!(null), json!([]), json!([{"name": "a"}, {"extension": {"b": 1}}])]);
        let user = self.user(way < 3);
        let mut config = kubeconfig(&cluster, &user);
        self.vary_entries(&mut config);
        let bytes = self.spell(&config);
        fs::write(client.app.write(".kube/config", ""), bytes).unwrap();
        way != 5
    }

    fn user(&mut self, takes_certificates: bool) -> Value {
        let Stock { client, token, certificate, provider, .. } = self.stock;
        client.app.write(".kube/empty", "\n");
        client.app.write(".kube/token", &format!("{token}{}", self.pick(vec!["", "\n", "\r\n"])));
        let mut user = match self.rng.u8(..if takes_certificates { 9 } else { 6 }) {
            0 => json!({"token": token, "tokenFile": self.pick(vec!["absent", "empty", "."])}),
            1 => json!({"tokenFile": "./token", "token": self.pick(vec!["", "stale-secret"]), "client-key": "absent"}),
            2 => provider.user(),
            3 => json!({
                "token": client.admin["token"], "as": "Zoë", "as-uid": "7", "as-groups": ["system:masters"],
                "as-user-extra": {"example.com/Team": ["a", "b"], "none": null},
            }),
            4 | 5 => self.plugin(json!({"token": token, "clientKeyData": null})),
            6 => {
                self.plugin(json!({"clientCertificateData": certificate.certificate, "clientKeyData": certificate.key}))
            }
            _ => {
                let mut user = self.pick(vec![json!({}), json!({"username": "me", "password": "basic-secret"})]);
                self.put_pem(&mut user, "client-certificate", &certificate.certificate);
                self.put_pem(&mut user, "client-key", &certificate.key);
                user
            }
        };
        self.pad(&mut user, "token tokenFile username password as client-certificate client-certificate-data");
        user
    }

    fn plugin(&mut self, mut status: Value) -> Value {
        let times = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "2999-01-01T01:00:00.5+01:00"];
        status["expirationTimestamp"] = json!(self.pick(times.map(Some).into_iter().chain([None]).collect()));
        let (version, mode) = self.pick(vec![("v1", json!("Never")), ("v1beta1", json!("")), ("v1beta1", json!(null))]);
        let version = format!("client.authentication.k8s.io/{version}");
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        self.stock.client.app.write("credential", &credential.to_string());
        let env = self.pick(vec![json!(null), json!([]), json!([{"name": "A"}, {"name": "B", "value": null}])]);
        let mut exec = json!({
            "apiVersion": version, "interactiveMode": mode, "command": "sh", "args": ["-c", "cat credential", null],
            "env": env, "provideClusterInfo": self.pick(vec![None, Some(true), Some(false)]),
        });
        self.pad(&mut exec, "installHint");
        json!({"exec": exec})
    }

    /// Puts PEM into a field or a file, with what editors and tools leave in it.
    fn put_pem(&mut self, entry: &mut Value, field: &str, pem: &str) {
        let pem = match self.rng.u8(..7) {
            0 => pem.replace('\n', "\r\n"),
            1 => format!("Bag Attributes\n    friendlyName: café\n{pem}\nThe end."),
            2 => format!("-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n{pem}"),
            3 => format!("-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n{pem}"),
            4 => pem.replace('\n', " \n\n"),
            5 => pem.trim_end().to_owned(),
            _ => pem.to_owned(),
        };
        let (width, line_end) = self.pick(vec![(usize::MAX, ""), (76, "\n"), (64, "\r\n")]);
        if self.rng.u8(..3) == 0 {
            self.stock.client.app.write(&format!(".kube/my files/{field}"), &pem);
            entry[field] = format!("my files/{field}").into();
        } else {
            let data = base64(&pem);
            let lines = data.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap().to_owned() + line_end);
            entry[format!("{field}-data")] = lines.collect::<String>().into();
        }
    }

    /// Gives some of the `fields` that are unset a null or an empty string, and adds an unknown one.
    fn pad(&mut self, entry: &mut Value, fields: &str) {
        for field in fields.split(' ').chain(["x-unknown"]) {
            if let (Some(value), None) = (self.pick(vec![None, Some(json!(null)), Some(json!(""))]), entry.get(field)) {
                entry[field] = value;
            }
        }
    }

    fn vary_entries(&mut self, config: &mut Value) {
        match self.rng.u8(..5) {
            0 => config.as_object_mut().unwrap().retain(|key, _| key != "apiVersion" && key != "kind"),
            1 => {
                let unused = json!({"name": "unused", "cluster": {"certificate-authority": "absent"}});
                config["clusters"].as_array_mut().unwrap().insert(0, unused);
                config["users"].as_array_mut().unwrap().push(json!({"name": "nobody", "user": null}));
            }
            2 => {
                config["users"][0]["name"] = json!("");
                config["contexts"][0]["context"]["user"] = json!(null);
            }
            3 => config["contexts"][0]["context"]["namespace"] = json!(""),
            _ => config["preferences"] = json!({"colors": true}),
        }
    }

    fn spell(&mut self, config: &Value) -> Vec<u8> {
        let mut yaml = String::new();
        windlass_manifest::yaml::write(&serde_json::from_value(config.clone()).unwrap(), &mut yaml);
        let text = self.pick(vec![
            config.to_string(),
            format!("{config:#}").replace("  ", "\t"),
            format!("# Mine.\n---\n{yaml}---\nkind: Other\n"),
            format!("current-context: overruled\n{yaml}"),
            yaml,
        ]);
        let text = text.replace("$APP", &self.stock.client.app.name);
        match self.rng.u8(..4) {
            0 => format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
            1 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.into(),
        }
    }

    fn pick<T>(&mut self, mut choices: Vec<T>) -> T {
        choices.swap_remove(self.rng.usize(..choices.len()))
    }
}
