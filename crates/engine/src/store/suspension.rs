//! An app's suspension, which stands beside the record in its ConfigMap.
//!
//! A suspension is set without the app's lock, since an agent that is to be stopped may well hold that.

use jiff::Timestamp;
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{App, Record, Suspension};

use super::record::SUSPENSION;
use super::{StoredRecord, existing_record, failed};
use crate::cluster::Cluster;
use crate::exemptions::write_record;

/// Reads the suspension from a record's ConfigMap. A suspension that cannot be read still holds.
pub(crate) fn suspension_of(head: &Object) -> Option<Suspension> {
    let json = head.str_at(&SUSPENSION)?;
    let unreadable = |_| Suspension { by: "unknown".into(), reason: None, since: Timestamp::UNIX_EPOCH };
    Some(serde_json::from_str(json).unwrap_or_else(unreadable))
}

/// Suspends the app, and returns the suspension that holds now. An earlier one stays, unless a reason is given.
pub async fn suspend(cluster: &Cluster, app: &App, reason: Option<&str>) -> Result<Suspension, Diagnostic> {
    let by = cluster.author().await.unwrap_or_else(|| "unknown".into());
    let new = Suspension { by, reason: reason.map(String::from), since: Timestamp::now() };
    loop {
        let StoredRecord { mut head, record, .. } = existing_record(cluster, app).await?;
        if let Some(earlier) = suspension_of(&head)
            && (reason.is_none() || earlier == new)
        {
            return Ok(earlier);
        }
        head.set_at(&SUSPENSION, serde_json::json!(new).to_string());
        if try_update(cluster, app, &record, &head).await? {
            return Ok(new);
        }
    }
}

/// Ends the app's suspension, and returns the suspension that there was.
pub async fn resume(cluster: &Cluster, app: &App) -> Result<Option<Suspension>, Diagnostic> {
    loop {
        let StoredRecord { mut head, record, .. } = existing_record(cluster, app).await?;
        let Some(ended) = suspension_of(&head) else { return Ok(None) };
        head.remove_at(&SUSPENSION);
        if try_update(cluster, app, &record, &head).await? {
            return Ok(Some(ended));
        }
    }
}

/// Writes the record's ConfigMap. Returns false if somebody else has written it since it was read.
async fn try_update(cluster: &Cluster, app: &App, record: &Record, head: &Object) -> Result<bool, Diagnostic> {
    match write_record(cluster, app, record, || cluster.update(head)).await {
        Ok(_) => Ok(true),
        Err(rejection) if rejection.code == 409 => Ok(false),
        Err(rejection) => Err(failed("write the app's record")(rejection)),
    }
}
