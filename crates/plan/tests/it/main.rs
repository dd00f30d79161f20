//! Tests of the planner that need no cluster: manifests and live objects go in, and a plan comes out.
#![cfg(test)]

mod cluster;
mod crds;
mod data;
mod golden;
mod health_rules;
mod helm_hooks;
mod hooks;
mod in_use;
mod objects;
mod order;
mod ownership;
mod prune;
mod refusals;
mod restarts;
mod rollback;
mod selectors;
mod statefulsets;
mod webhooks;

use cluster::Cluster;
