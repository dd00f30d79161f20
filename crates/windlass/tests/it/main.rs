//! Tests of the `windlass` program as users run it. They are one binary, so that they link once and share a sandbox.
#![cfg(test)]

mod agent;
mod apply;
mod canary;
mod connect;
mod corpus;
mod demo;
mod exactness;
mod faults;
mod fixtures;
mod handover;
mod health_rules;
mod history;
mod hooks;
mod incidents;
mod init;
mod inspection;
mod library;
mod locking;
mod manual;
mod network;
mod node;
mod one_way;
mod ownership;
mod parity;
mod plans;
mod projects;
mod refusals;
mod released;
mod rollbacks;
mod sandbox;
mod secrets;
mod selectors;
mod settling;
mod sources;
pub mod support;
mod workload;
