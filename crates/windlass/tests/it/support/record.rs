//! An app's stored objects, read as docs/internals/record.md describes them.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::TestApp;

impl TestApp {
    pub fn record_path(&self) -> String {
        format!("/api/v1/namespaces/{0}/configmaps/windlass.{0}", self.name)
    }

    pub fn lease_path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{0}/leases/windlass.{0}", self.name)
    }

    pub fn lease(&self) -> Option<Value> {
        self.cluster().api().get(&self.lease_path())
    }

    /// The record's first ConfigMap, and the record.
    pub fn record(&self) -> Option<(Value, Value)> {
        let api = self.cluster().api();
        let head = api.get(&self.record_path())?;
        let count = head["data"]["parts"].as_str().map_or(1, |count| count.parse().unwrap());
        let part =
            |index| api.get(&format!("{}.{}.{index}", self.record_path(), head["data"]["set"].as_str().unwrap()));
        let parts = [head.clone()].into_iter().chain((1..count).map(|index| part(index).unwrap()));
        let packed: Vec<u8> = parts
            .flat_map(|part| BASE64_STANDARD.decode(part["binaryData"]["record"].as_str().unwrap()).unwrap())
            .collect();
        let mut json = String::new();
        flate2::read::GzDecoder::new(packed.as_slice()).read_to_string(&mut json).unwrap();
        Some((head, serde_json::from_str(&json).unwrap()))
    }

    /// The revision of each Secret that holds a part of one, in order.
    pub fn stored_revisions(&self) -> Vec<u64> {
        let secrets = self.cluster().api().list(&format!("/api/v1/namespaces/{}/secrets", self.name));
        let number = |secret: &Value| secret["metadata"]["labels"]["windlass.dev/revision"].as_str()?.parse().ok();
        let mut numbers: Vec<_> = secrets.iter().filter_map(number).collect();
        numbers.sort();
        numbers
    }
}
