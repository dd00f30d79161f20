//! What to ask of Prometheus, a web server or a Job, and what to make of the answer.

use std::sync::LazyLock;
use std::time::Duration;

use expr::Value;
use jiff::Timestamp;
use jsonpath_rust::JsonPath;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use windlass_formats::values::{AnyMap, Anything, Whole};
use windlass_formats::{Written, read};
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId};

use super::{LateValues, Measurement, Metric, Verdict, arguments, condition};
use crate::{objects, time};

const PROVIDERS: [&str; 3] = ["prometheus", "web", "job"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Provider {
    prometheus: Option<Prometheus>,
    web: Option<Web>,
    job: Option<Job>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Prometheus {
    address: String,
    query: String,
    #[serde(default)]
    headers: Vec<Header>,
    timeout: Option<Whole<0>>,
    #[serde(default)]
    insecure: bool,
    range_query: Option<Range>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    start: String,
    end: String,
    step: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    key: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Web {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: Vec<Header>,
    body: Option<String>,
    json_body: Option<Written<Anything>>,
    json_path: Option<String>,
    timeout_seconds: Option<Whole<0>>,
    #[serde(default)]
    insecure: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Job {
    metadata: Option<Written<AnyMap>>,
    spec: Written<AnyMap>,
}

pub enum Probe {
    Http(HttpProbe),
    /// See [`Metric::job`].
    Job,
}

/// The HTTP request that takes one measurement. It may hold secret arguments, so it cannot be printed.
pub struct HttpProbe {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub timeout: Duration,
    pub is_insecure: bool,
    reading: Reading,
}

enum Reading {
    Prometheus,
    Web { path: String },
}

fn timeout(given: Option<Whole<0>>, default: u64) -> Duration {
    Duration::from_secs(given.map(|seconds| seconds.0.unsigned_abs()).filter(|seconds| *seconds > 0).unwrap_or(default))
}

/// Evaluates one of Argo's expressions for a time. Only those that a template can sensibly hold are known.
fn moment(text: &str, now: Timestamp) -> Result<String, String> {
    static AGO: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r#"^\s*now\(\)\s*(?:-\s*duration\(["'](.*)["']\)\s*)?$"#));
    let found = AGO.as_ref().ok().and_then(|pattern| pattern.captures(text));
    let ago = found.and_then(|found| time::parse(found.get(1).map_or("0", |duration| duration.as_str())));
    let ago = ago.ok_or(r#"the start and end of a rangeQuery must be `now()` or like `now() - duration("5m")`"#)?;
    Ok(now.as_second().saturating_sub(ago.as_secs()).to_string())
}

impl Prometheus {
    fn probe(self, now: Timestamp) -> Result<HttpProbe, String> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("query", &self.query);
        if let Some(range) = &self.range_query {
            query.append_pair("start", &moment(&range.start, now)?).append_pair("end", &moment(&range.end, now)?);
            query.append_pair("step", &range.step);
        }
        let endpoint = if self.range_query.is_some() { "query_range" } else { "query" };
        Ok(HttpProbe {
            method: "GET".into(),
            url: format!("{}/api/v1/{endpoint}?{}", self.address.trim().trim_end_matches('/'), query.finish()),
            headers: self.headers.into_iter().map(|header| (header.key, header.value)).collect(),
            body: String::new(),
            timeout: timeout(self.timeout, 30),
            is_insecure: self.insecure,
            reading: Reading::Prometheus,
        })
    }
}

impl Web {
    fn probe(self) -> Result<HttpProbe, String> {
        let method = self.method.unwrap_or_else(|| "GET".into());
        let mut headers: Vec<_> = self.headers.into_iter().map(|header| (header.key, header.value)).collect();
        let body = match (self.body, self.json_body) {
            _ if !["GET", "POST", "PUT"].contains(&method.as_str()) => {
                return Err("method must be GET, POST or PUT".into());
            }
            (None, None) => String::new(),
            _ if method == "GET" => return Err("a body needs the method POST or PUT".into()),
            (Some(_), Some(_)) => return Err("give either body or jsonBody".into()),
            (Some(body), None) => body,
            (None, Some(json)) => {
                headers.retain(|(key, _)| !key.eq_ignore_ascii_case("content-type"));
                headers.push(("Content-Type".into(), "application/json".into()));
                json.node.to_json()
            }
        };
        let path = self.json_path.unwrap_or_default();
        let path =
            format!("${}", path.trim().trim_start_matches('{').trim_end_matches('}').trim().trim_start_matches('$'));
        if !path.contains("{{") && Json::Null.query(&path).is_err() {
            return Err("jsonPath must be a path such as {$.data.ok} or {$['error-rate']}".into());
        }
        let url = self.url.trim().into();
        let timeout = timeout(self.timeout_seconds, 10);
        Ok(HttpProbe {
            method,
            url,
            headers,
            body,
            timeout,
            is_insecure: self.insecure,
            reading: Reading::Web { path },
        })
    }
}

impl Metric {
    fn provider(&self, late: &LateValues) -> Result<Provider, Vec<Diagnostic>> {
        let mut node = self.provider.clone();
        arguments::fill(&mut node, &mut |placeholder| late.get(placeholder.strip_prefix("args.")?).cloned());
        read(&node, FieldPath::of(&["provider"]))
    }

    pub(super) fn check_provider(&self) -> Result<(), Vec<Diagnostic>> {
        let refuse =
            |text: &str| Diagnostic::error(format!("the metric `{}`: {text}", self.name)).at(self.provider.position);
        let given: Vec<_> = self.provider.entries_at(&[]).filter(|(_, it)| !it.is_null()).map(|(key, _)| key).collect();
        match given.as_slice() {
            [known] if PROVIDERS.contains(&known.as_str()) => drop(self.provider(&LateValues::new())?),
            [other] => {
                let error = refuse(&format!("the provider `{}` is not supported", other.escape_debug()));
                return Err(error.hint("use `prometheus`, `web` or `job`").suggest(other, PROVIDERS).into());
            }
            _ => return Err(refuse("it needs exactly one provider").into()),
        }
        match self.probe(&LateValues::new(), Timestamp::UNIX_EPOCH).map_err(|why| refuse(&why))? {
            Probe::Http(probe) if !["http://", "https://", "{{"].iter().any(|start| probe.url.starts_with(start)) => {
                Err(refuse("its address must start with http:// or https://").into())
            }
            _ => Ok(()),
        }
    }

    pub fn probe(&self, late: &LateValues, now: Timestamp) -> Result<Probe, String> {
        match self.provider(late).map_err(|_| "its provider cannot be read")? {
            Provider { prometheus: Some(prometheus), .. } => prometheus.probe(now).map(Probe::Http),
            Provider { web: Some(web), .. } => web.probe().map(Probe::Http),
            Provider { .. } => Ok(Probe::Job),
        }
    }

    pub fn is_job(&self) -> bool {
        self.provider.get("job").is_some_and(|job| !job.is_null())
    }

    /// The Job that takes one measurement.
    pub fn job(&self, id: &ObjectId, late: &LateValues) -> Option<Object> {
        let Job { metadata, spec } = self.provider(late).ok()?.job?;
        let own = json!({"name": id.name, "namespace": id.namespace});
        let mut job = Object::from(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": own}));
        for field in ["labels", "annotations"] {
            if let Some(value) = metadata.as_ref().and_then(|metadata| metadata.node.get(field)) {
                job.set_at(&["metadata", field], value.clone());
            }
        }
        job.position = spec.position();
        job.set_at(&["spec"], spec.node);
        // It is removed once its outcome is recorded, and must not go before.
        job.remove_at(&["spec", "ttlSecondsAfterFinished"]);
        Some(objects::temporary(job))
    }

    /// `answer` is the HTTP status and the body, or why there was none. `redact` hides secret values.
    pub fn measure(
        &self,
        probe: &HttpProbe,
        answer: Result<(u16, Vec<u8>), String>,
        late: &LateValues,
        redact: &dyn Fn(&str) -> String,
        now: Timestamp,
    ) -> Measurement {
        let result = answer.and_then(|(status, body)| match &probe.reading {
            Reading::Prometheus => read_prometheus(status, &body),
            Reading::Web { .. } if !(200..300).contains(&status) => Err(format!("HTTP {status}")),
            Reading::Web { path } => read_web(&body, path),
        });
        let [success, failure] =
            [&self.success, &self.failure].map(|it| it.as_ref().map(|it| arguments::fill_text(it, late)));
        let (value, (verdict, remark)) = match result {
            Ok(result) => (Some(result.to_string()), condition::judge(success.as_deref(), failure.as_deref(), &result)),
            Err(why) => (None, (Verdict::Error, Some(why))),
        };
        self.measurement(verdict, value.as_deref().map(redact), remark.as_deref().map(redact), now).redacted(redact)
    }
}

fn read_prometheus(status: u16, body: &[u8]) -> Result<Value, String> {
    let answer: Json = serde_json::from_slice(body).unwrap_or_default();
    if answer["status"] != "success" {
        let why = answer["error"].as_str().or(answer["message"].as_str());
        return Err(format!("HTTP {status}: {}", why.unwrap_or("this is no answer of Prometheus")));
    }
    let sample = |pair: &Json| {
        pair[1]
            .as_str()
            .and_then(|text| text.parse().ok())
            .map(Value::Float)
            .ok_or("a sample is not a number".to_owned())
    };
    let result = &answer["data"]["result"];
    let series = result.as_array().into_iter().flatten();
    match answer["data"]["resultType"].as_str() {
        Some("scalar") => sample(result),
        Some("vector") => series.map(|it| sample(&it["value"])).collect::<Result<_, _>>().map(Value::Array),
        Some("matrix") => {
            let samples = series.filter_map(|it| it["values"].as_array()).flatten();
            samples.map(sample).collect::<Result<_, _>>().map(Value::Array)
        }
        _ => Err("the query gives no numbers".into()),
    }
}

fn read_web(body: &[u8], path: &str) -> Result<Value, String> {
    let Ok(json) = serde_json::from_slice::<Json>(body) else {
        // Such as a proxy's login page, on which a condition about some field would hold by accident.
        let is_whole = path == "$";
        let text = String::from_utf8_lossy(body).into_owned();
        return if is_whole { Ok(Value::String(text)) } else { Err("the answer is not JSON".into()) };
    };
    let found = json.query(path).ok().and_then(|matches| matches.first().map(|found| condition::from_json(found)));
    found.ok_or_else(|| "the answer has nothing at the jsonPath".into())
}
