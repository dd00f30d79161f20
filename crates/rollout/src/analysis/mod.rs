//! Argo Rollouts' analyses: templates become metrics, answers become measurements, and those become a verdict.

mod arguments;
mod condition;
mod provider;
mod run;
mod template;

use std::collections::BTreeMap;
use std::fmt;

pub use arguments::Late;
use jiff::SignedDuration;
pub use provider::{HttpProbe, Probe};
pub use run::{Measurement, MetricRun, Run, Verdict};
use windlass_manifest::Node;

#[derive(Clone)]
pub struct Analysis {
    pub metrics: Vec<Metric>,
    /// The arguments that only the cluster knows, by name. They stand as placeholders until a measurement is taken,
    /// so that nothing that is stored or shown holds a secret one.
    pub late: BTreeMap<String, Late>,
}

/// The values of [`Analysis::late`].
pub type LateValues = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Metric {
    pub name: String,
    provider: Node,
    success: Option<String>,
    failure: Option<String>,
    initial_delay: SignedDuration,
    interval: Option<SignedDuration>,
    /// How many measurements to take, or None for no end.
    count: Option<i64>,
    /// How many measurements may fail, or None for no limit.
    failure_limit: Option<i64>,
    inconclusive_limit: i64,
    error_limit: i64,
    success_limit: Option<i64>,
    is_dry_run: bool,
}

impl Analysis {
    pub(crate) fn is_endless(&self) -> bool {
        self.metrics.iter().any(|metric| !metric.is_dry_run && metric.count.is_none() && metric.success_limit.is_none())
    }
}

impl fmt::Display for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.metrics.iter().map(|metric| metric.name.as_str()).collect::<Vec<_>>().join(", "))
    }
}
