//! Bases in git repositories, and files on the web.

mod address;
mod git;

use std::time::Duration;

use windlass_fetch::address::{scrub, shown};
use windlass_fetch::web;
use windlass_manifest::Diagnostic;

use super::Result;
use crate::files;
pub use address::{Repository, is_surely_git, is_web, parse};

const TIMEOUT: Duration = Duration::from_secs(300);

pub fn download(url: &str) -> Result<Vec<u8>> {
    let body = web::get(url, TIMEOUT).and_then(|body| files::read_all(body, 0));
    body.map_err(|why| Diagnostic::error(format!("cannot download {}: {}", shown(url), scrub(&why.to_string(), url))))
}
