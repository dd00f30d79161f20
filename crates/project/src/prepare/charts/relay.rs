//! The server that helm takes for the cluster. It listens on loopback for one run of helm, behind a random path, and
//! answers discovery and `lookup` alone. helm thus holds no credentials, and each lookup is known.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::get;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use windlass_formats::rendering::Lookup;
use windlass_manifest::{Diagnostic, Object, ObjectId, api_version};
use windlass_plan::Rejection;
use windlass_render::{Answers, Relay, Scene, Serving};

use super::apis::Apis;

/// A lookup that helm waits for.
pub(super) type Question = (Lookup, oneshot::Sender<Result<Vec<Object>, Rejection>>);

pub(super) struct Loopback {
    /// Gives the APIs of the cluster. Most renders have no chart, and never ask.
    pub apis: Box<dyn Fn() -> Apis + Send + Sync>,
    pub questions: mpsc::UnboundedSender<Question>,
    pub runtime: Handle,
}

struct Session {
    scene: Scene,
    apis: Apis,
    questions: mpsc::UnboundedSender<Question>,
    answers: Mutex<Answers>,
}

struct Server {
    url: String,
    session: Arc<Session>,
    /// Dropping this ends the server.
    _stop: oneshot::Sender<()>,
}

impl Relay for Loopback {
    fn serve(&self, scene: Scene) -> Result<Box<dyn Serving>, Diagnostic> {
        if scene.kube_version.is_empty() {
            return Err(Diagnostic::error("a chart needs the cluster's version, which cannot be read")
                .hint("see `kubectl version`"));
        }
        let _entered = self.runtime.enter();
        let listen = || {
            let socket = std::net::TcpListener::bind("127.0.0.1:0")?;
            socket.set_nonblocking(true)?;
            std::io::Result::Ok((socket.local_addr()?, TcpListener::from_std(socket)?))
        };
        let (address, socket) = listen()
            .map_err(|why| Diagnostic::error(format!("cannot listen on loopback for helm: {why}")).caused_by(why))?;
        let secret_path = format!("/{}", super::random_name()?);
        let session = Arc::new(Session {
            apis: (self.apis)().with_crds(&scene.crds).with_names(&scene.api_versions),
            questions: self.questions.clone(),
            answers: Mutex::new(scene.answers.clone()),
            scene,
        });
        let routes = Router::new().nest(&secret_path, Router::new().route("/{*path}", get(respond)));
        let (stop, stopped) = oneshot::channel::<()>();
        let serving = axum::serve(socket, routes.with_state(session.clone()));
        tokio::spawn(serving.with_graceful_shutdown(async { drop(stopped.await) }).into_future());
        Ok(Box::new(Server { url: format!("http://{address}{secret_path}"), session, _stop: stop }))
    }
}

impl Serving for Server {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn answers(&self) -> Answers {
        self.session.answers.lock().clone()
    }
}

async fn respond(State(session): State<Arc<Session>>, uri: Uri) -> impl IntoResponse {
    let parts: Vec<_> =
        uri.path().split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
    let status = |code: u16, reason: &str, message: &str| {
        let body = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});
        (StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY), body)
    };
    let (code, body) = match session.document(&parts).await {
        Ok(Some(document)) => (StatusCode::OK, document),
        Ok(None) => status(404, "NotFound", "the server could not find the requested resource"),
        Err(rejection) => status(rejection.code, &rejection.reason, &rejection.message),
    };
    (code, [(CONTENT_TYPE, "application/json")], body.to_string())
}

impl Session {
    async fn document(&self, path: &[&str]) -> Result<Option<Value>, Rejection> {
        let (group, version, rest) = match path {
            ["version"] => return Ok(Some(version_document(&self.scene.kube_version))),
            ["api"] => return Ok(Some(json!({"kind": "APIVersions", "versions": ["v1"]}))),
            ["apis"] => return Ok(Some(self.apis.groups())),
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return Ok(None),
        };
        let api_version = api_version(group, version);
        let (namespace, plural, name) = match rest {
            [] => return Ok(self.apis.resources(&api_version)),
            [plural] => ("", *plural, ""),
            [plural, name] => ("", *plural, *name),
            ["namespaces", namespace, plural] => (*namespace, *plural, ""),
            ["namespaces", namespace, plural, name] => (*namespace, *plural, *name),
            _ => return Ok(None),
        };
        let Some((kind, resource)) = self.apis.kind_of(&api_version, plural) else { return Ok(None) };
        if !self.scene.allows_lookups || (resource.namespaced && namespace.is_empty() && !name.is_empty()) {
            return Ok(None);
        }
        let lookup = Lookup { id: ObjectId::new(group, kind, namespace, name), version: version.into() };
        let objects = self.answer(lookup).await?;
        Ok(match name {
            "" => Some(
                json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": objects}),
            ),
            _ => objects.first().map(|object| json!(object)),
        })
    }

    /// A chart that asks twice gets the same answer, and the cluster is asked once.
    async fn answer(&self, lookup: Lookup) -> Result<Vec<Object>, Rejection> {
        if let Some(known) = self.answers.lock().get(&lookup) {
            return Ok(known.clone());
        }
        let (reply, replied) = oneshot::channel();
        let _ = self.questions.send((lookup.clone(), reply));
        let ended = || Rejection { code: 503, message: "the run has ended".into(), ..Rejection::default() };
        let objects = replied.await.map_err(|_| ended())??;
        self.answers.lock().insert(lookup, objects.clone());
        Ok(objects)
    }
}

fn version_document(version: &str) -> Value {
    let mut numbers = version.trim_start_matches('v').split(['.', '-', '+']);
    let git_version = format!("v{}", version.trim_start_matches('v'));
    json!({"major": numbers.next(), "minor": numbers.next(), "gitVersion": git_version})
}
