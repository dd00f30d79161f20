//! Addresses of repositories and servers, and the ways to reach them: the `git` program, and HTTP.

pub mod address;
mod back_off;
pub mod git;
pub mod web;

pub use back_off::BackOff;
