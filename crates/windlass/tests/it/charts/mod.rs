//! Charts against a cluster: what they see, when they are rendered, and what becomes of the values that they generate.

mod generated;
mod renderings;
mod sight;

use std::os::unix::fs::PermissionsExt;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::fixtures::text;
use crate::support::{Run, TestApp};

/// Uses everything that differs between two renderings. `--set tag=N` changes the image alone.
pub const EVERYTHING: &str = r#"
{{- $live := lookup "v1" "Secret" .Release.Namespace "db" }}
{{- $kept := dig "data" "kept" (randAlphaNum 20 | b64enc) $live | b64dec }}
{{- $token := randAlphaNum 24 }}
{{- $ca := genCA "ca" 365 }}
{{- $cert := genSignedCert "web" nil (list "web") 365 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  kept: {{ $kept | quote }}
  token: {{ $token | quote }}
  url: db://app:{{ $token }}@{{ .Values.host | default "one" }}/shop
  users: {{ htpasswd "admin" (.Values.password | default "sesame") | quote }}
  tls.crt: {{ $cert.Cert | quote }}
  tls.key: {{ $cert.Key | quote }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: trust}, data: {ca: {{ $ca.Cert | quote }}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: seed-{{ randAlpha 6 | lower }}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: release}
data: {state: "{{ .Release.Revision }} {{ .Release.IsUpgrade }}", at: {{ now | unixEpoch | quote }}, day: {{ now | date "2006-01-02" | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {checksum: {{ print "kept:" $kept | sha256sum | quote }}, roll: {{ randAlphaNum 8 | quote }}}
    spec: {containers: [{name: web, image: "web:{{ .Values.tag | default 1 }}"}]}
"#;

/// An app whose sources are a chart with one template.
pub fn chart(template: &str) -> TestApp {
    let app = TestApp::shared();
    write_chart(&app, template);
    app
}

pub fn write_chart(app: &TestApp, template: &str) {
    app.write("manifests/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    app.write("manifests/templates/all.yaml", template);
}

/// Makes the run fail if it starts helm.
pub fn without_helm(app: &TestApp, run: Run) -> Run {
    let shim = app.write("bin/helm", "#!/bin/sh\necho helm has run >&2; exit 1\n");
    fs::set_permissions(shim, fs::Permissions::from_mode(0o755)).unwrap();
    run.env("PATH", format!("{}/bin:{}", app.dir().display(), env::var("PATH").unwrap()))
}

fn secret_value(app: &TestApp, name: &str, key: &str) -> String {
    let encoded = &app.get(&format!("secret/{name}"))["data"][key];
    String::from_utf8(BASE64_STANDARD.decode(text(encoded)).unwrap()).unwrap()
}

/// All that [`EVERYTHING`] has put into the cluster.
pub fn state(app: &TestApp) -> Vec<Value> {
    let data = ["secret/db", "configmap/trust", "configmap/release"].map(|object| app.get(object)["data"].take());
    let seeds = app.names_of("configmaps").into_iter().filter(|name| name.contains("seed-")).map(Value::from);
    data.into_iter().chain([app.get("deployment/web")["spec"]["template"].take()]).chain(seeds).collect()
}
