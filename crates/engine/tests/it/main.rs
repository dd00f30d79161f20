//! Tests of the engine's API. Those that need a real API server are with the command line's, in `crates/windlass`.

#![cfg(test)]

mod connect;
mod log;
mod request_log;
mod send;
mod server;
mod sizes;
