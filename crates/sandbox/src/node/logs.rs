//! The kubelet's `containerLogs` endpoint. A log is the pod's `log` annotation, once the container has run.

use std::collections::HashMap;

use http::{StatusCode, Uri};
use serde_json::Value;

use super::api::{Api, items, text};
use super::pod::annotation;

pub async fn answer(api: &Api, uri: &Uri) -> (StatusCode, String) {
    let ["", "containerLogs", namespace, name, container] = uri.path().split('/').collect::<Vec<_>>()[..] else {
        return (StatusCode::NOT_IMPLEMENTED, "the sandbox's node runs no containers, and serves only logs".into());
    };
    match api.get(&format!("/api/v1/namespaces/{namespace}/pods/{name}")).await {
        Ok(pod) => match log(&pod, container, uri.query().unwrap_or_default()) {
            Ok(log) => (StatusCode::OK, log),
            Err(why) => (StatusCode::BAD_REQUEST, why),
        },
        Err(error) => (StatusCode::NOT_FOUND, error.to_string()),
    }
}

fn log(pod: &Value, container: &str, query: &str) -> Result<String, String> {
    let options: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let flag = |name| options.get(name).is_some_and(|value| value == "true");
    let number = |name| options.get(name).and_then(|value| value.parse::<usize>().ok());

    let started = started_at(pod, container, flag("previous"))?;
    let stamp = if flag("timestamps") { format!("{started} ") } else { String::new() };
    let lines: Vec<_> = annotation(pod, container, "log").unwrap_or_default().lines().collect();
    let skipped = number("tailLines").map_or(0, |tail| lines.len().saturating_sub(tail));
    let mut log: String = lines.iter().skip(skipped).map(|line| format!("{stamp}{line}\n")).collect();
    log.truncate(log.floor_char_boundary(number("limitBytes").unwrap_or(usize::MAX)));
    Ok(log)
}

/// When the run that is asked for began. The errors are worded as the kubelet's, since tools match on them.
fn started_at<'a>(pod: &'a Value, container: &str, previous: bool) -> Result<&'a str, String> {
    let statuses = ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|it| items(&pod["status"][it]));
    let status = statuses.into_iter().find(|status| status["name"] == container).unwrap_or(&Value::Null);
    let state = &status["state"];
    let last = &status["lastState"]["terminated"];
    let runs = if previous { &[last][..] } else { &[&state["running"], &state["terminated"], last] };
    runs.iter().find_map(|run| run["startedAt"].as_str()).ok_or_else(|| {
        let subject = format!("container {container:?} in pod {:?}", text(&pod["metadata"]["name"]));
        match state["waiting"]["reason"].as_str() {
            _ if previous => format!("previous terminated {subject} not found"),
            Some("ErrImagePull") => format!("{subject} is waiting to start: image can't be pulled"),
            Some("ImagePullBackOff") => format!("{subject} is waiting to start: trying and failing to pull image"),
            Some(reason) => format!("{subject} is waiting to start: {reason}"),
            None => format!("{subject} is not available"),
        }
    })
}
