//! Keeps the app's own admission webhooks from locking it out.
//!
//! A webhook whose failure policy is `Fail` rejects whatever it is asked about for as long as it is down. That may be
//! the app's record, or the very pods that would serve it.
//!
//! `webhook` finds the app's webhooks and what is behind them, and `subject` says what one is asked about. `order`
//! registers a webhook after its pods, and removes it before them. `outage` tells that one is down, with the help of
//! `probes`, and plans the `exemption` that lets the run past it. A ValidatingAdmissionPolicy of the app that
//! denies the record gets one too. `obstacles` prunes a webhook, policy or quota first if it could keep the release out.
//!
//! Invariant: only a configuration that the app owns, or that this plan adopts, is ever changed.

pub(crate) mod exemption;
pub(crate) mod obstacles;
pub(crate) mod order;
pub(crate) mod outage;
pub(crate) mod pods;
pub(crate) mod probes;
mod subject;
mod webhook;

pub(crate) use webhook::{Webhook, is_configuration, own_policies, own_webhooks};
