//! Tests against the real `git` program, and servers on loopback.
#![cfg(test)]

mod git;
mod http;
mod server;
