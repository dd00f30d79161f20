//! Tests of the `windlass` program as users run it. They are one binary, so that they link once and share a sandbox.
#![cfg(test)]

mod apply;
mod canary;
mod connect;
mod demo;
mod exactness;
mod faults;
mod fixtures;
mod history;
mod hooks;
mod locking;
mod network;
mod node;
mod ownership;
mod plans;
mod real_projects;
mod refusals;
mod sandbox;
mod secrets;
mod sources;
pub mod support;
mod workload;
