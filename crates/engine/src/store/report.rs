//! An agent's report on an app, which is an annotation of the record's ConfigMap.
//!
//! A report is written without the app's lock. A run keeps the metadata that it finds, so the two do not conflict.

use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{App, Report};

use super::failed;
use crate::cluster::Cluster;

const REPORT: [&str; 3] = ["metadata", "annotations", "windlass.dev/report"];
const MOST_CONFLICTS: usize = 5;

pub(crate) fn report_of(head: &Object) -> Option<Report> {
    serde_json::from_str(head.str_at(&REPORT)?).ok()
}

/// Stores or removes the report. It does nothing for an app without a record.
pub async fn set_report(cluster: &Cluster, app: &App, report: Option<&Report>) -> Result<(), Diagnostic> {
    let failed = failed("write the agent's report");
    for _ in 0..MOST_CONFLICTS {
        let Some(mut head) = cluster.get(&app.record_id(), "v1").await.map_err(&failed)? else { break };
        match report {
            Some(report) => head.set_at(&REPORT, serde_json::json!(report).to_string()),
            None => drop(head.remove_at(&REPORT)),
        }
        match cluster.update(&head).await {
            Err(rejection) if rejection.code == 409 => {}
            written => return written.map(drop).map_err(failed),
        }
    }
    Ok(())
}
