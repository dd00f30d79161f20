//! What a container is to do, as told by its pod's annotations.

use jiff::SignedDuration;
use serde_json::Value;

use crate::node::PREFIX;
use crate::node::api::items;

const SETTINGS: [&str; 7] =
    ["exit-code", "run-time", "ready-after", "stop-time", "back-off", "image-pull-error", "log"];
const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 365);

#[derive(Debug, Default)]
pub struct Script {
    pub exit_code: Option<u8>,
    pub run_time: Option<SignedDuration>,
    /// `None` is never.
    pub ready_after: Option<SignedDuration>,
    pub stop_time: SignedDuration,
    pub back_off: SignedDuration,
    pub image_pull_error: Option<String>,
}

impl Script {
    pub fn read(pod: &Value, container: &str) -> Result<Self, String> {
        check_names(pod)?;
        let get = |setting| annotation(pod, container, setting);
        let duration = |setting| {
            let parse = |value: &str| value.parse().ok().filter(|it| (SignedDuration::ZERO..=LONGEST).contains(it));
            let wrong = || format!("the annotation {PREFIX}{setting} must be a duration such as 500ms, 5s or 2m");
            get(setting).map(|value| parse(value).ok_or_else(wrong)).transpose()
        };
        let exit_code = get("exit-code").map(str::parse).transpose();
        Ok(Self {
            exit_code: exit_code.map_err(|_| format!("the annotation {PREFIX}exit-code must be from 0 to 255"))?,
            run_time: duration("run-time")?,
            ready_after: match get("ready-after") {
                Some("never") => None,
                _ => Some(duration("ready-after")?.unwrap_or_default()),
            },
            stop_time: duration("stop-time")?.unwrap_or_default(),
            back_off: duration("back-off")?.unwrap_or(SignedDuration::from_secs(1)),
            image_pull_error: get("image-pull-error").map(str::to_owned),
        })
    }
}

/// `SETTING.CONTAINER` is for that container; a bare `SETTING` is for all but the init containers.
pub fn annotation<'a>(pod: &'a Value, container: &str, setting: &str) -> Option<&'a str> {
    let annotations = &pod["metadata"]["annotations"];
    if let Some(own) = annotations[format!("{PREFIX}{setting}.{container}")].as_str() {
        return Some(own);
    }
    if has(pod, "containers", container) { annotations[format!("{PREFIX}{setting}")].as_str() } else { None }
}

/// A misspelt annotation would otherwise let a test of a failure pass without one.
fn check_names(pod: &Value) -> Result<(), String> {
    let keys = pod["metadata"]["annotations"].as_object().into_iter().flat_map(|annotations| annotations.keys());
    for name in keys.filter_map(|key| key.strip_prefix(PREFIX)) {
        let (setting, container) = name.split_once('.').map_or((name, None), |(left, right)| (left, Some(right)));
        if !SETTINGS.contains(&setting) {
            return Err(format!("the annotation {PREFIX}{name} is none of {}", SETTINGS.join(", ")));
        }
        if container.is_some_and(|it| !has(pod, "containers", it) && !has(pod, "initContainers", it)) {
            return Err(format!("the annotation {PREFIX}{name} names no container of this pod"));
        }
    }
    Ok(())
}

fn has(pod: &Value, list: &str, container: &str) -> bool {
    items(&pod["spec"][list]).iter().any(|it| it["name"] == container)
}
