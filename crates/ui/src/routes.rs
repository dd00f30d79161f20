//! Every path that the server answers. Nothing changes on a GET.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};

use crate::pages::{assets, confirm, events, fleet, frame, history, logs, objects, plan, release, run};
use crate::site::Site;
use crate::visit::Visit;
use crate::{actions, guard, live};

macro_rules! routes {
    ($($path:literal => $handler:expr,)*) => {
        /// The paths, for tests that walk them all.
        pub const PATHS: &[&str] = &[$($path),*];

        fn routes(base: &str) -> Router {
            Router::new()$(.route(&format!("{base}{}", $path), $handler))*
        }
    };
}

routes! {
    "/" => get(fleet::page),
    "/live" => get(live::of_fleet),
    "/assets/{file}" => get(assets::file),
    "/sign-out" => post(actions::sign_out),
    "/plan" => get(plan::of_project),
    "/plans/{id}" => get(plan::page).post(actions::carry_out),
    "/runs" => get(run::list),
    "/runs/{id}" => get(run::page),
    "/runs/{id}/stop" => post(actions::stop),
    "/apps/{namespace}/{name}" => get(objects::list),
    "/apps/{namespace}/{name}/live" => get(live::of_app),
    "/apps/{namespace}/{name}/object" => get(objects::one),
    "/apps/{namespace}/{name}/release" => get(release::page),
    "/apps/{namespace}/{name}/history" => get(history::list),
    "/apps/{namespace}/{name}/diff" => get(history::diff),
    "/apps/{namespace}/{name}/events" => get(events::page),
    "/apps/{namespace}/{name}/logs" => get(logs::page),
    "/apps/{namespace}/{name}/logs/live" => get(live::of_logs),
    "/apps/{namespace}/{name}/plan" => get(plan::of_app),
    "/apps/{namespace}/{name}/rollback" => get(plan::of_rollback),
    "/apps/{namespace}/{name}/promote" => get(confirm::page).post(actions::command),
    "/apps/{namespace}/{name}/abort" => get(confirm::page).post(actions::command),
    "/apps/{namespace}/{name}/suspend" => get(confirm::page).post(actions::command),
    "/apps/{namespace}/{name}/resume" => get(confirm::page).post(actions::command),
}

pub(crate) fn router(site: &Arc<Site>) -> Router {
    let base = &site.settings.base_path;
    let mut pages = routes(base)
        .fallback(async |visit: Visit| frame::missing(&visit, "No such page", "The address may be mistyped."));
    if !base.is_empty() {
        pages = pages.route(base, get(async |visit: Visit| visit.address("/").redirect()));
    }
    // The outer router has no routes, so the guard comes before any routing.
    Router::new().fallback_service(pages).layer(from_fn_with_state(site.clone(), guard::guard))
}
