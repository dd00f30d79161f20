//! One request that has passed the guard, and the app that its path names.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use tokio::time::timeout;
use windlass_deploy::Clusters;
use windlass_deploy::fleet::{FleetApp, FleetView, Sync};

use crate::address::Address;
use crate::pages::frame;
use crate::site::Site;
use crate::visitors::Visitor;

/// A browser gets a page this soon, and the rest as it comes. Any other client gets one answer, so it waits for that.
const PATIENCE_OF_A_BROWSER: Duration = Duration::from_millis(200);
const PATIENCE_OF_OTHERS: Duration = Duration::from_secs(5);

/// The fields of a query or a form.
#[derive(Clone, Default)]
pub(crate) struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }
}

#[derive(Clone)]
pub(crate) struct Visit {
    pub site: Arc<Site>,
    pub visitor: Arc<Visitor>,
    pub here: Address,
    pub query: Fields,
    pub form: Fields,
    /// A browser opens the page, or the script fetches it. The script will ask again when there is more.
    pub has_script: bool,
}

/// A request for one of an app's views.
pub(crate) struct AppVisit {
    pub visit: Visit,
    pub row: FleetApp,
    pub context: String,
    /// Whether to offer actions. The cluster has the last word on each.
    pub may_act: bool,
}

impl Visit {
    pub fn address(&self, path: &str) -> Address {
        Address::new(&self.site, path)
    }

    /// The connections with whose rights the visitor reads and acts.
    pub fn clusters(&self) -> &Clusters {
        self.visitor.account.as_ref().map_or(&self.site.clusters, |account| &account.clusters)
    }

    pub fn may_act(&self) -> bool {
        !self.site.settings.is_read_only
    }

    pub fn has_checkout(&self) -> bool {
        self.site.settings.checkout.is_some()
    }

    /// How long the answer waits for what is under way.
    pub fn patience(&self) -> Duration {
        if self.has_script { PATIENCE_OF_A_BROWSER } else { PATIENCE_OF_OTHERS }
    }

    /// The fleet. Just after the start, this waits a little for the first reading.
    pub async fn view(&self) -> Arc<FleetView> {
        let mut views = self.site.views.subscribe();
        if self.site.started.elapsed() < PATIENCE_OF_OTHERS {
            let _ = timeout(self.patience(), views.wait_for(|view| !view.is_loading)).await;
        }
        views.borrow().clone()
    }

    /// An app that the visitor may not see is answered for as one that does not exist.
    pub async fn find(&self, view: &FleetView, namespace: &str, name: &str) -> Option<FleetApp> {
        let is_it = |row: &&FleetApp| {
            let place = &row.place;
            place.app.name == name
                && place.app.namespace == namespace
                && place.context.as_deref() == self.query.get("context")
        };
        self.visitor.visible(Vec::from_iter(view.apps.iter().find(is_it))).await.pop().cloned()
    }
}

impl AppVisit {
    pub fn address(&self, view: &str) -> Address {
        Address::of_app(&self.visit.site, &self.row.place, view)
    }

    /// Whether there is a record to read more from.
    pub fn is_readable(&self) -> bool {
        self.row.deployment().is_some() && self.row.state.sync != Sync::Unknown
    }
}

impl<S: Send + std::marker::Sync> FromRequestParts<S> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        head.extensions.remove().ok_or(StatusCode::UNAUTHORIZED)
    }
}

impl<S: Send + std::marker::Sync> FromRequestParts<S> for AppVisit {
    type Rejection = Response;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, Response> {
        let visit = Visit::from_request_parts(head, state).await.map_err(IntoResponse::into_response)?;
        let names = Path::<(String, String)>::from_request_parts(head, state).await;
        let (namespace, name) = names.map(|Path(names)| names).unwrap_or_default();
        let view = visit.view().await;
        match visit.find(&view, &namespace, &name).await {
            Some(row) => {
                let context = row.place.context.clone().or(view.default_context.clone()).unwrap_or_default();
                let may_act = visit.may_act() && !visit.visitor.allowed("update", vec![&row]).await.is_empty();
                Ok(Self { visit, row, context, may_act })
            }
            None if view.is_loading => Err(frame::missing(&visit, "Reading the clusters", "The app may yet be found.")),
            None => Err(frame::missing(&visit, "No such app", "It may have been deleted, or you may not read it.")),
        }
    }
}
