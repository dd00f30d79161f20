//! The `oidc` auth provider, with a provider that takes each refresh token once.

use std::convert::Infallible;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::version::TLS13;
use serde_json::{Value, json};

use super::front::{authority, make, serve_tls};
use super::{Client, as_is, base64, kubeconfig};
use crate::support::Outcome;

pub struct Provider {
    url: String,
    authority: String,
    /// How many refresh tokens have been spent. The good one is `refresh-secret-N`.
    spent: Arc<Mutex<u32>>,
}

fn expired_token() -> String {
    format!("e30.{}.id-secret", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1e9}"#))
}

impl Provider {
    /// Starts a provider that hands out `id_token`, and wants the client's secret in the form or else in the header.
    pub fn start(id_token: &str, wants_form: bool) -> Self {
        let own = make("provider", None, &[authority]);
        let spent = Arc::new(Mutex::new(0));
        let state = (spent.clone(), id_token.to_owned());
        let url = serve_tls(&own.pair, &TLS13, move |stream| {
            let state = state.clone();
            let service = hyper::service::service_fn(move |request| answer(request, state.clone(), wants_form));
            async {
                drop(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await)
            }
        });
        Self { url, authority: own.pem(), spent }
    }

    /// A user whose ID token has expired.
    pub fn user(&self) -> Value {
        json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": format!("{}/", self.url), "idp-certificate-authority-data": base64(&self.authority),
            "client-id": "cli", "client-secret": "client-secret+", "id-token": expired_token(),
            "refresh-token": format!("refresh-secret-{}", self.spent()),
        }}})
    }

    fn spent(&self) -> u32 {
        *self.spent.lock().unwrap()
    }
}

async fn answer(
    request: Request<Incoming>,
    (spent, id_token): (Arc<Mutex<u32>>, String),
    wants_form: bool,
) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    let has = |field: &str| body.split('&').any(|it| it == field);
    let is_client = match wants_form {
        true => has("client_id=cli") && has("client_secret=client-secret%2B"),
        false => head
            .headers
            .get("authorization")
            .is_some_and(|it| *it == format!("Basic {}", base64("cli:client-secret%2B"))),
    };
    let mut spent = spent.lock().unwrap();
    let (status, answer) = if head.uri.path() == "/.well-known/openid-configuration" {
        (200, json!({"token_endpoint": format!("https://{}/token", head.headers["host"].to_str().unwrap())}))
    } else if is_client && has("grant_type=refresh_token") && has(&format!("refresh_token=refresh-secret-{spent}")) {
        *spent += 1;
        (200, json!({"access_token": "a", "id_token": id_token, "refresh_token": format!("refresh-secret-{spent}")}))
    } else {
        (400, json!({"error": "invalid_grant", "error_description": format!("cannot take {body}")}))
    };
    Ok(Response::builder().status(status).header("content-type", "application/json").body(answer.to_string()).unwrap())
}

fn stored(client: &Client) -> String {
    fs::read_to_string(client.app.dir().join(".kube/config")).unwrap()
}

#[test]
fn new_tokens_are_written_back_and_nothing_else_changes() {
    let client = Client::new();
    let token = client.account_token();
    let provider = Provider::start(&token, false);
    let text = format!("# Mine.\n{:#}\n", kubeconfig(&client.cluster, &provider.user()));
    let real = client.app.write("dotfiles/config", &text);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(client.app.dir().join(".kube")).unwrap();
    symlink(&real, client.app.dir().join(".kube/config")).unwrap();
    let before = stored(&client);

    // Runs that start together must not spend the same token.
    for run in [(); 3].map(|()| client.list().arg("-v").spawn()) {
        Outcome::of(run).exits(0).never_says("-secret").never_says(&token);
    }
    client.kubectl().succeeds();
    assert_eq!(provider.spent(), 1);
    let wanted = before.replace(&expired_token(), &token).replace("refresh-secret-0", "refresh-secret-1");
    assert_eq!(fs::read_to_string(&real).unwrap(), wanted);
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(client.app.dir().join(".kube")).unwrap().count(), 1, "no lock is left");
}

#[test]
fn a_rotated_token_serves_the_same_run_the_next_one_and_kubectl() {
    let client = Client::new();
    // Every ID token is due at once. It is the certificate that gets the user in.
    let provider = Provider::start(&expired_token(), true);
    let identity = client.app.cluster().sandbox().client_certificate("bob", "system:masters").unwrap();
    let mut user = provider.user();
    user["client-certificate-data"] = base64(&identity.certificate).into();
    user["client-key-data"] = base64(&identity.key).into();
    let config = user["auth-provider"]["config"].as_object_mut().unwrap();
    config.retain(|key, _| key != "id-token" && key != "idp-certificate-authority-data");
    config.insert("idp-certificate-authority".into(), json!(client.app.write("provider.crt", &provider.authority)));
    client.configure(&client.cluster, &user);
    client.app.manifests(
        "{apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: any}]},
          metadata: {name: slow, annotations: {sandbox.windlass.dev/ready-after: 2s}}}",
    );
    client.windlass("apply manifests --app $APP --yes").succeeds();
    assert!(provider.spent() >= 2);
    client.both_list(as_is);
    assert!(stored(&client).contains(&format!("refresh-secret-{}", provider.spent())));
}

#[test]
fn a_renewal_that_fails_is_explained_without_the_tokens() {
    let client = Client::new();
    let provider = Provider::start("unused", false);
    for (key, value, cause) in [
        ("refresh-token", "revoked-secret".into(), "invalid_grant"),
        ("refresh-token", String::new(), "no refresh-token"),
        ("idp-certificate-authority-data", base64(&client.sandbox_authority()), "unknown authority"),
    ] {
        let mut user = provider.user();
        user["auth-provider"]["config"][key] = value.into();
        client.configure(&client.cluster, &user);
        client.kubectl().fails();
        client.list().arg("-v").fails().stderr_has(cause).never_says("-secret");
    }

    client.configure(&client.cluster, &provider.user());
    let from_pipe = client.app.program("sh").arg("-c").arg(r#"cat .kube/config | "$0" list --kubeconfig /dev/stdin"#);
    from_pipe.arg(crate::support::WINDLASS).fails().stderr_has("could not be kept");
    assert_eq!(provider.spent(), 0);
}
