//! The Job that runs once in a Workload's life.
//!
//! A Job's template cannot change. So until a revision has completed with it, the Job is named after its content,
//! and a corrected one replaces a failed one. From then on it is repeated exactly as it ran, whatever the Workload
//! has become, and no plan touches it.

use windlass_formats::workload::When;
use windlass_manifest::Object;

use super::build::{digest, layered, map, map_of, or};
use super::{Context, pod};
use crate::options::INIT_LABEL;

const WAVE: [&str; 3] = ["metadata", "annotations", "argocd.argoproj.io/sync-wave"];

pub fn job(context: &Context) -> Option<Object> {
    let init = context.spec.init.as_ref()?;
    let mark = map_of([(INIT_LABEL, context.name.into())]);
    // Its pod must get none of the Service's traffic.
    let mut pod_labels = context.labels();
    for (key, _) in context.selector().entries_at(&[]) {
        pod_labels.remove_at(&[key]);
    }
    let body = map! {
        "metadata": map! {"labels": mark},
        "spec": map! {
            "backoffLimit": or(&init.retries, 2),
            "template": map! {
                "metadata": map! {"labels": layered([pod_labels, mark])},
                "spec": pod::for_init(context, init),
            },
        },
    };
    let mut job = context.object("batch/v1", "Job", &context.suffixed("init"), "init", body);
    if init.when == When::AfterPods {
        job.set_at(&WAVE, "1");
    }
    Some(job)
}

/// Moves `objects` behind the Job. Moving the Job ahead instead would put it before the Secrets that it reads.
pub fn hold_back(context: &Context, objects: &mut [Object]) {
    let runs_first = context.spec.init.as_ref().is_some_and(|init| init.when == When::BeforePods);
    if runs_first && !context.annotations.skips_initialization {
        for object in objects {
            object.set_at(&WAVE, "1");
        }
    }
}

/// Gives the patched Job its final form, or leaves it out.
pub fn settle(context: &Context, objects: &mut Vec<Object>) {
    if context.annotations.skips_initialization {
        return objects.retain(|object| object.kind() != "Job");
    }
    let Some(job) = objects.iter_mut().find(|object| object.kind() == "Job") else { return };
    match context.last_release().and_then(|release| release.init_job.as_ref()) {
        Some(completed) => job.value = completed.value.clone(),
        None => {
            let name = format!("{}-{}", job.name(), job.get("spec").map(digest).unwrap_or_default());
            job.set_at(&["metadata", "name"], name);
        }
    }
}
