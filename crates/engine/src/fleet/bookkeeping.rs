//! Reads what Windlass keeps for many apps: their records, their gates and their locks.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, RECORD_LABEL, Rejection};

use crate::cluster::{Cluster, Collection};
use crate::inspect::survey::selector_of;
use crate::lock::lease_id;
use crate::store::{GATE_LABEL, gate_id};

/// Which apps of a cluster are wanted.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    All,
    Namespace(String),
    Apps(BTreeSet<App>),
}

/// One sort of object of which an app has at most one.
pub(super) struct Book {
    pub group: &'static str,
    pub kind: &'static str,
    /// The label whose value is the app's name.
    pub label: &'static str,
    pub id_of: fn(&App) -> ObjectId,
}

pub(super) const RECORDS: Book = Book { group: "", kind: "ConfigMap", label: RECORD_LABEL, id_of: App::record_id };
pub(super) const GATES: Book = Book { group: "", kind: "ConfigMap", label: GATE_LABEL, id_of: gate_id };
pub(super) const LOCKS: Book =
    Book { group: "coordination.k8s.io", kind: "Lease", label: RECORD_LABEL, id_of: lease_id };

/// The object of each app that has one, or why that cannot be told.
pub(super) type Pages = BTreeMap<App, Result<Object, Rejection>>;

impl Scope {
    pub(super) fn covers(&self, app: &App) -> bool {
        match self {
            Self::All => true,
            Self::Namespace(namespace) => app.namespace == *namespace,
            Self::Apps(apps) => apps.contains(app),
        }
    }

    /// The namespaces of the apps. The empty name stands for all.
    pub(super) fn namespaces(&self) -> BTreeSet<&str> {
        match self {
            Self::All => [""].into(),
            Self::Namespace(namespace) => [namespace.as_str()].into(),
            Self::Apps(apps) => apps.iter().map(|app| app.namespace.as_str()).collect(),
        }
    }
}

impl Book {
    /// The app that `object` is kept for. It is `None` for another object with the label, such as a record's part.
    pub fn app_of(&self, object: &Object) -> Option<App> {
        let app = App::new(object.label(self.label)?, object.namespace()).ok();
        app.filter(|app| (self.id_of)(app).name == object.name())
    }

    pub async fn read(&self, cluster: &Cluster, scope: &Scope) -> Result<Pages, Rejection> {
        let Scope::Apps(apps) = scope else {
            let namespace = scope.namespaces().pop_first().unwrap_or_default();
            return self.list(cluster, scope, namespace, self.label).await;
        };
        // One app takes no right to list.
        if let [app] = &Vec::from_iter(apps)[..] {
            let found = cluster.get(&(self.id_of)(app), "v1").await;
            return match found {
                Err(rejection) if rejection.code != 403 => Err(rejection),
                found => Ok(found.transpose().map(|page| ((*app).clone(), page)).into_iter().collect()),
            };
        }
        let selector = selector_of(self.label, apps.iter());
        let namespaces = scope.namespaces();
        if namespaces.len() > 1 {
            match self.list(cluster, scope, "", &selector).await {
                Err(rejection) if rejection.code == 403 => {}
                listed => return listed,
            }
        }
        let lists: Vec<_> =
            namespaces.iter().map(|namespace| self.list(cluster, scope, namespace, &selector)).collect();
        let mut pages = Pages::new();
        for (namespace, listed) in namespaces.iter().zip(join_all(lists).await) {
            match listed {
                Ok(listed) => pages.extend(listed),
                Err(rejection) if rejection.code == 403 => {
                    let hidden = apps.iter().filter(|app| app.namespace == *namespace);
                    pages.extend(hidden.map(|app| (app.clone(), Err(rejection.clone()))));
                }
                Err(rejection) => return Err(rejection),
            }
        }
        Ok(pages)
    }

    async fn list(
        &self,
        cluster: &Cluster,
        scope: &Scope,
        namespace: &str,
        selector: &str,
    ) -> Result<Pages, Rejection> {
        let collection = Collection::new(self.group, "v1", self.kind, namespace);
        let listing = cluster.list(&collection, Some(("labelSelector", selector))).await?;
        let pages = listing.objects.into_iter().filter_map(|object| Some((self.app_of(&object)?, Ok(object))));
        Ok(pages.filter(|(app, _)| scope.covers(app)).collect())
    }
}

pub(super) fn cannot_list(rejection: Rejection) -> Diagnostic {
    Diagnostic::error(format!("cannot list the apps: {}", rejection.message))
}
