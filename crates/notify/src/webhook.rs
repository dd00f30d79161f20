//! The request of a generic webhook: one message as JSON, signed if there is a key. Its JSON is a public format.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use windlass_formats::reason::Reason;
use windlass_project::import::Alert;

use crate::credentials::{Credentials, Home};
use crate::http::Request;
use crate::{Destination, Message, short_hash};

pub(crate) fn request(destination: &Destination, credentials: &Credentials, home: &Home, message: &Message) -> Request {
    let body = match destination.alert() {
        Some(alert) => event_of_flux(alert, home, message),
        None => json!({
            // A request that is sent again has the same id.
            "id": short_hash(&format!("{} {:?} {:?}", message.time, message.event, message.unit())),
            "time": message.time,
            "event": format!("{:?}", message.event),
            "app": message.app,
            "target": message.target,
            "revision": message.revision,
            "commit": message.commit,
            "message": message.text,
        }),
    };
    let mut request =
        Request { url: credentials.address.clone(), headers: credentials.headers.clone(), body: body.to_string() };
    if destination.alert().is_some() {
        request =
            request.with_header("Gotk-Component", body["reportingController"].as_str().unwrap_or_default().into());
    }
    if let Some(token) = &credentials.token {
        request = request.with_header("Authorization", format!("Bearer {token}"));
    }
    if let Some(mac) =
        credentials.signing_key.as_ref().and_then(|key| Hmac::<Sha256>::new_from_slice(key.as_bytes()).ok())
    {
        let signature = hex::encode(mac.chain_update(&request.body).finalize().into_bytes());
        request = request.with_header("X-Signature", format!("sha256={signature}"));
    }
    request
}

/// The message in the form of Flux's events, which the receivers of an included Alert expect.
fn event_of_flux(alert: &Alert, home: &Home, message: &Message) -> Value {
    let repository = alert.repository.clone().map(|[namespace, name]| ["GitRepository".to_owned(), namespace, name]);
    let [kind, namespace, name] = message.document.clone().or(repository).unwrap_or_default();
    let (api_version, controller) = match kind.as_str() {
        "Kustomization" => ("kustomize.toolkit.fluxcd.io/v1", "kustomize-controller"),
        "HelmRelease" => ("helm.toolkit.fluxcd.io/v2", "helm-controller"),
        _ => ("source.toolkit.fluxcd.io/v1", "source-controller"),
    };
    let mut metadata = alert.metadata.clone();
    metadata.extend(
        message.commit.iter().map(|commit| ("revision".to_owned(), format!("{}@sha1:{commit}", home.reference))),
    );
    let reason = match message.event {
        Reason::Applied | Reason::InSync => "ReconciliationSucceeded".into(),
        Reason::Refused | Reason::Failed => "ReconciliationFailed".into(),
        Reason::Unhealthy => "HealthCheckFailed".into(),
        event => format!("{event:?}"),
    };
    json!({
        "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name},
        "severity": if message.is_trouble { "error" } else { "info" },
        "timestamp": format!("{:.0}", message.time),
        "message": message.text,
        "reason": reason,
        "metadata": metadata,
        "reportingController": controller,
        "reportingInstance": "windlass",
    })
}
