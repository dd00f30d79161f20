//! Bases in git repositories, and files on the web.

mod address;

use std::time::Duration;

use windlass_fetch::address::{scrub, shown};
use windlass_fetch::http;
use windlass_manifest::Diagnostic;

use super::Result;
use crate::io::files;
pub use address::{is_surely_git, is_web, parse};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);

pub fn download(url: &str) -> Result<Vec<u8>> {
    let body = http::get(url, DOWNLOAD_TIMEOUT).and_then(|body| files::read_all(body, 0));
    body.map_err(|why| {
        let message = format!("cannot download {}: {}", shown(url), scrub(&why.to_string(), url));
        Diagnostic::error(message).caused_by(why)
    })
}
