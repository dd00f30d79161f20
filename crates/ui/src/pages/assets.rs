//! The stylesheet, the script and the icon, from the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

use crate::address::Address;
use crate::visit::Visit;
use crate::visitors::digest;

const FILES: [(&str, &str, &str); 3] = [
    ("page.css", "text/css; charset=utf-8", include_str!("../../assets/page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("../../assets/page.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

/// The address changes with the files, so a browser may keep them.
pub(crate) fn address(visit: &Visit, name: &str) -> Address {
    static VERSION: LazyLock<String> = LazyLock::new(|| digest(&FILES.map(|(.., text)| text).concat()));
    visit.address(&format!("/assets/{name}")).with("v", &VERSION[..12])
}

pub(crate) async fn file(Path(name): Path<String>) -> Response {
    match FILES.iter().find(|(it, ..)| *it == name) {
        Some((_, kind, text)) => {
            ([(CONTENT_TYPE, *kind), (CACHE_CONTROL, "private, max-age=86400")], *text).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
