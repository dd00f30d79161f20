//! Connects one pod's [`Simulation`] to the API server and the clock.

use std::collections::HashMap;
use std::future::pending;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::StreamExt;
use futures::future::select_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::config::{self, Config, Kind};
use super::simulation::{Evaluation, Event, Simulation, rfc3339};
use super::uid;
use crate::node::NAME;
use crate::node::api::{Api, Result, path_of, text};

pub async fn run(api: Api, mut updates: watch::Receiver<Value>, address: Ipv4Addr) {
    let simulation = Simulation::new(&updates.borrow(), address, Timestamp::now());
    let mut worker = Worker { api, simulation, written: Value::Null, seen: HashMap::new() };
    loop {
        let pod = updates.borrow_and_update().clone();
        match worker.evaluate(&pod).await {
            Ok(Next { wake, config }) => tokio::select! {
                changed = updates.changed() => if changed.is_err() { return },
                () = sleep_until(wake) => {}
                () = any_change(&worker.api, &config) => {}
            },
            Err(error) => worker.api.pause_after(&path_of("/api/v1", "pods", &pod), &error).await,
        }
    }
}

struct Worker {
    api: Api,
    simulation: Simulation,
    /// The status that the API server has.
    written: Value,
    /// How often each event has happened, and when first.
    seen: HashMap<Event, (u32, Timestamp)>,
}

/// What to wait for, besides a change of the pod.
struct Next {
    wake: Option<Timestamp>,
    config: Vec<Lookup>,
}

/// A ConfigMap or Secret as it was last seen, present or not.
struct Lookup {
    path: String,
    fields: String,
    version: String,
}

impl Worker {
    async fn evaluate(&mut self, pod: &Value) -> Result<Next> {
        let (config, lookups) =
            if self.simulation.needs_config() { self.read_config(pod).await? } else { <_>::default() };
        let mut evaluation = Evaluation::new(pod, &config, Timestamp::now());
        let status = self.simulation.advance(&mut evaluation);
        // Whoever sees the status must find the events that explain it.
        for event in evaluation.events {
            self.record(pod, event, evaluation.now).await;
        }
        let path = path_of("/api/v1", "pods", pod);
        if status != self.written {
            // The UID keeps the patch off a successor of the same name.
            self.api
                .patch(&format!("{path}/status"), &json!({"metadata": {"uid": uid(pod)}, "status": status}))
                .await?;
            self.written = status;
        }
        // A grace period of zero means that only finalizers keep it.
        if self.simulation.has_ended() && pod["metadata"]["deletionGracePeriodSeconds"].as_i64() > Some(0) {
            self.api.delete(&path, uid(pod)).await?;
        }
        Ok(Next { wake: evaluation.wake, config: if evaluation.awaits_config { lookups } else { Vec::new() } })
    }

    async fn read_config(&self, pod: &Value) -> Result<(Config, Vec<Lookup>)> {
        let mut config = Config::default();
        let mut lookups = Vec::new();
        for source in config::sources(pod) {
            let plural = if source.kind == Kind::Secret { "secrets" } else { "configmaps" };
            let path = format!("/api/v1/namespaces/{}/{plural}", text(&pod["metadata"]["namespace"]));
            // A volume may name anything, but no object has a name that a selector would have to escape.
            if source.name.contains([',', '=', '\\', '/', '%']) {
                continue;
            }
            let fields = format!("metadata.name={}", source.name);
            let list = self.api.list(&path, &fields).await?;
            if let Some(object) = list.items.first() {
                let maps = ["data", "binaryData"].into_iter().filter_map(|field| object[field].as_object());
                config.0.insert(source, maps.flat_map(|map| map.keys().cloned()).collect());
            }
            lookups.push(Lookup { path, fields, version: list.version });
        }
        Ok((config, lookups))
    }

    /// An event that happens again has its count raised. As with the kubelet, one that cannot be written is dropped.
    async fn record(&mut self, pod: &Value, event: Event, now: Timestamp) {
        let mut hasher = DefaultHasher::new();
        event.hash(&mut hasher);
        let name = format!("{}.{:016x}", uid(pod), hasher.finish());
        let (count, first) = self.seen.entry(event.clone()).or_insert((0, now));
        *count = count.saturating_add(1);
        let metadata = &pod["metadata"];
        let object = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": metadata["namespace"]},
            "involvedObject": {
                "apiVersion": "v1", "kind": "Pod", "fieldPath": event.field_path,
                "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"],
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "kubelet", "host": NAME},
            "count": count,
            "firstTimestamp": rfc3339(*first),
            "lastTimestamp": rfc3339(now),
        });
        let path = path_of("/api/v1", "events", &object);
        if let Err(error) = self.api.apply(&path, &object).await {
            self.api.report(&path, &error);
        }
    }
}

async fn sleep_until(time: Option<Timestamp>) {
    let Some(time) = time else { return pending().await };
    tokio::time::sleep(Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default()).await;
}

async fn any_change(api: &Api, lookups: &[Lookup]) {
    if lookups.is_empty() {
        return pending().await;
    }
    select_all(lookups.iter().map(|lookup| Box::pin(change_of(api, lookup)))).await;
}

async fn change_of(api: &Api, Lookup { path, fields, version }: &Lookup) {
    match api.watch(path, fields, version).await {
        Ok(changes) => {
            if Box::pin(changes).next().await.is_none() {
                api.pause_after(path, &"the watch ended").await;
            }
        }
        Err(error) => api.pause_after(path, &error).await,
    }
}
