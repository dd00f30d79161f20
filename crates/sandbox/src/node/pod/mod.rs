//! Moves the node's pods through their life cycle, each in a task of its own.

mod config;
mod container;
mod script;
mod simulation;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::NAME;
use super::api::{Api, Change, text};
pub use script::annotation;

pub async fn run_all(api: &Api) {
    let mut workers = Workers { api, by_uid: HashMap::new(), started: 0 };
    let dispatch = async |change| {
        match change {
            Change::Listed(pods) => {
                let present: HashSet<_> = pods.iter().map(uid).collect();
                workers.by_uid.retain(|uid, _| present.contains(uid.as_str()));
                for pod in pods {
                    workers.update(pod);
                }
            }
            Change::Written(pod) => workers.update(pod),
            Change::Deleted(pod) => drop(workers.by_uid.remove(uid(&pod))),
        }
        Ok(())
    };
    api.follow("/api/v1/pods", &format!("spec.nodeName={NAME}"), dispatch).await;
}

struct Workers<'a> {
    api: &'a Api,
    by_uid: HashMap<String, Worker>,
    started: u32,
}

struct Worker {
    updates: watch::Sender<Value>,
    task: JoinHandle<()>,
}

impl Workers<'_> {
    fn update(&mut self, mut pod: Value) {
        // By far the largest part of a pod, and of no use here.
        pod["metadata"]["managedFields"] = Value::Null;
        if let Some(worker) = self.by_uid.get(uid(&pod)) {
            worker.updates.send_replace(pod);
            return;
        }
        self.started = self.started.wrapping_add(1);
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(10, 128, 0, 0).to_bits() | (self.started & 0x7f_ffff));
        let uid = uid(&pod).to_owned();
        let (updates, receiver) = watch::channel(pod);
        self.by_uid
            .insert(uid, Worker { updates, task: tokio::spawn(worker::run(self.api.clone(), receiver, address)) });
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn uid(pod: &Value) -> &str {
    text(&pod["metadata"]["uid"])
}
