//! The outages that have been reported and have not ended: those of this process, and those that an earlier one has left.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use tokio::time::timeout;
use windlass_deploy::{Location, Unit};
use windlass_engine::{Cluster, Collection};
use windlass_manifest::Object;

use crate::Reason;

/// How long a first look at health waits for the Events. Without them, only a `Recovered` is lost.
const EVENTS_WITHIN: Duration = Duration::from_secs(3);

/// The units that this process reports as unhealthy, each by its app and target.
#[derive(Default)]
pub(crate) struct OpenOutages(RefCell<HashSet<(String, Option<String>)>>);

impl OpenOutages {
    pub fn replace(&self, units: HashSet<(String, Option<String>)>) {
        self.0.replace(units);
    }

    pub fn has(&self, unit: &Unit) -> bool {
        self.0.borrow().contains(&(unit.app.clone(), unit.target.clone()))
    }
}

/// The names of the records in one namespace whose last Event on health is `Unhealthy`.
type UnhealthyRecords = Shared<LocalBoxFuture<'static, Rc<HashSet<String>>>>;

/// What the Events say of outages, by server and namespace. All apps of a namespace share one request.
#[derive(Clone, Default)]
pub(crate) struct EarlierOutages(Rc<RefCell<HashMap<(String, String), UnhealthyRecords>>>);

impl EarlierOutages {
    /// Whether the last that any agent has said of the app's health is that it is unhealthy.
    pub async fn has(&self, Location { cluster, app }: &Location) -> bool {
        let key = (cluster.server().to_owned(), app.namespace.clone());
        let read = || read_unhealthy_records(cluster.clone(), app.namespace.clone()).boxed_local().shared();
        let records = self.0.borrow_mut().entry(key).or_insert_with(read).clone();
        records.await.contains(&app.record_name())
    }
}

async fn read_unhealthy_records(cluster: Cluster, namespace: String) -> Rc<HashSet<String>> {
    let events = Collection::new("", "v1", "Event", &namespace);
    let filter = ("fieldSelector", "source=windlass,reason!=Applied");
    match timeout(EVENTS_WITHIN, cluster.list(&events, Some(filter))).await {
        Ok(Ok(listing)) => Rc::new(unhealthy_records(listing.objects)),
        _ => Rc::default(),
    }
}

fn unhealthy_records(mut events: Vec<Object>) -> HashSet<String> {
    // The names of the Events about one object differ only in the time, which they have to the nanosecond.
    events.sort_by(|a, b| a.name().cmp(b.name()));
    let mut records = HashSet::new();
    for event in &events {
        let record = event.str_at(&["involvedObject", "name"]).unwrap_or_default();
        let reason = event.str_at(&["reason"]).unwrap_or_default();
        if reason == Reason::Unhealthy.to_string() {
            records.insert(record.to_owned());
        } else if reason == Reason::Recovered.to_string() {
            records.remove(record);
        }
    }
    records
}
