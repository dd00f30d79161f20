//! Tests of the `windlass` program as users run it. They are one binary, so that they link once and share a sandbox.
#![cfg(test)]

mod connect;
mod demo;
mod node;
mod sandbox;
mod sources;
pub mod support;
mod workload;
