//! The parts of a container that a Workload spells as Kubernetes does.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{IntOrString, ObjectName, PortName, PortNumber, Quantity, Whole};
use super::{MapOr, Written};

pub type EnvMap = BTreeMap<String, Written<MapOr<Written<EnvSource>, String>>>;
pub type Env = MapOr<EnvMap, Vec<Written<EnvVar>>>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct EnvVar {
    pub name: String,
    pub value: Option<String>,
    pub value_from: Option<Written<EnvSource>>,
}

/// Exactly one of these.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct EnvSource {
    pub secret_key_ref: Option<KeyRef>,
    pub config_map_key_ref: Option<KeyRef>,
    pub field_ref: Option<FieldRef>,
    pub resource_field_ref: Option<ResourceFieldRef>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    pub name: ObjectName,
    pub key: String,
    pub optional: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FieldRef {
    pub api_version: Option<String>,
    pub field_path: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ResourceFieldRef {
    pub container_name: Option<String>,
    pub resource: String,
    pub divisor: Option<Quantity>,
}

/// Every key of one Secret or one ConfigMap.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct EnvFrom {
    pub prefix: Option<String>,
    pub secret_ref: Option<ObjectRef>,
    pub config_map_ref: Option<ObjectRef>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectRef {
    pub name: ObjectName,
    pub optional: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    #[serde(default)]
    pub requests: BTreeMap<String, Written<Quantity>>,
    #[serde(default)]
    pub limits: BTreeMap<String, Written<Quantity>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Port {
    pub port: Written<PortNumber>,
    /// Default: `port-` and the number. The port named `serviceport`, else the first, is the main one.
    pub name: Option<Written<PortName>>,
    #[serde(default)]
    pub protocol: Protocol,
    /// Passed to the Services.
    pub app_protocol: Option<Written<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probes {
    pub readiness: Option<Written<Probe>>,
    pub liveness: Option<Written<Probe>>,
    /// Default: the liveness check, with five minutes to pass.
    pub startup: Option<Written<Probe>>,
}

/// As in Kubernetes, but the check defaults to a TCP connection, and its port to the main one.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Probe {
    pub http_get: Option<HttpGet>,
    pub tcp_socket: Option<TcpSocket>,
    pub grpc: Option<Grpc>,
    pub exec: Option<Exec>,
    pub initial_delay_seconds: Option<Whole<0>>,
    pub period_seconds: Option<Whole<1>>,
    pub timeout_seconds: Option<Whole<1>>,
    pub success_threshold: Option<Whole<1>>,
    pub failure_threshold: Option<Whole<1>>,
    pub termination_grace_period_seconds: Option<Whole<1>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpGet {
    pub path: Option<String>,
    pub port: Option<IntOrString>,
    pub host: Option<String>,
    pub scheme: Option<HttpScheme>,
    #[serde(default)]
    pub http_headers: Vec<HttpHeader>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum HttpScheme {
    Http,
    Https,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpHeader {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TcpSocket {
    pub port: Option<IntOrString>,
    pub host: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grpc {
    pub port: Option<PortNumber>,
    pub service: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub command: Vec<String>,
}
