//! The eight annotations that pass from a Workload to its objects, and what they ask for.

use windlass_formats::{Strings, Written, choices};
use windlass_manifest::{Diagnostic, Node, nearest};

use super::build::ToNode;

const PREFIX: &str = "windlass.dev/";
const KEYS: [&str; 8] = [
    "skip-initialization",
    "update-strategy-on-delete",
    "update-dns-policy",
    "disable-liveness-probe",
    "grpc-public-host",
    "data-center",
    "node-host",
    "node-domain",
];
const DNS_POLICIES: [&str; 4] = ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];

#[derive(Default)]
pub struct Annotations {
    pub passed: Strings,
    pub skips_initialization: bool,
    pub updates_on_delete: bool,
    pub disables_liveness_probe: bool,
    pub dns_policy: Option<Node>,
    pub variables: Vec<(&'static str, Node)>,
}

impl Annotations {
    pub fn read(given: &Strings, warnings: &mut Vec<Diagnostic>) -> Result<Self, Vec<Diagnostic>> {
        let mut read = Self::default();
        let mut problems = Vec::new();
        for (key, value) in given {
            match key.strip_prefix(PREFIX).filter(|name| KEYS.contains(name)) {
                Some(name) => {
                    let refusal = read.take(name, value).err();
                    problems.extend(refusal.map(|accepted| value.error(format!("{key} must be {accepted}"))));
                    read.passed.insert(key.clone(), value.clone());
                }
                None => warnings.extend(surprise(key, value)),
            }
        }
        if problems.is_empty() { Ok(read) } else { Err(problems) }
    }

    /// The error says what is accepted.
    fn take(&mut self, name: &str, value: &Written<String>) -> Result<(), String> {
        match name {
            "skip-initialization" => self.skips_initialization = switch(value)?,
            "update-strategy-on-delete" => self.updates_on_delete = switch(value)?,
            "disable-liveness-probe" => self.disables_liveness_probe = switch(value)?,
            "update-dns-policy" => self.dns_policy = Some(dns_policy(value)?.because_of(value)),
            "data-center" => self.variables.push(("DATA_CENTER", data_center(value)?.because_of(value))),
            "grpc-public-host" => self.variables.push(("GRPC_PUBLIC_HOST", public_host(value)?.because_of(value))),
            "node-host" => self.variables.push(("NODE_HOST", value.to_node())),
            _ => self.variables.push(("NODE_DOMAIN", value.to_node())),
        }
        Ok(())
    }
}

fn switch(value: &str) -> Result<bool, String> {
    match value {
        "true" => Ok(true),
        "false" | "" => Ok(false),
        _ => Err(choices(["true", "false"])),
    }
}

fn dns_policy(value: &str) -> Result<&str, String> {
    match value {
        "" => Ok("ClusterFirst"),
        _ if DNS_POLICIES.contains(&value) => Ok(value),
        _ => Err(choices(DNS_POLICIES)),
    }
}

fn data_center(value: &str) -> Result<&str, String> {
    let is_accepted = value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.ends_with(|c: char| c.is_ascii_alphanumeric())
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let accepted = "letters, digits, `_` and `-`, starting with a letter and ending with a letter or digit";
    if is_accepted { Ok(value) } else { Err(accepted.to_owned()) }
}

/// Each pod gets a name of its own under the given one.
fn public_host(value: &str) -> Result<String, String> {
    if value.is_empty() || value.contains(char::is_whitespace) {
        Err("a host name, which may start with $(POD_NAME) or $(NODE_NAME)".to_owned())
    } else if value.starts_with("$(POD_NAME)") || value.starts_with("$(NODE_NAME)") {
        Ok(value.to_owned())
    } else {
        Ok(format!("$(POD_NAME).{value}"))
    }
}

/// Other annotations stay behind. That is worth a word only where their author expects an effect.
fn surprise(key: &str, value: &Written<String>) -> Option<Diagnostic> {
    let warning = value.warning(format!("the annotation {} has no effect on a Workload", key.escape_debug()));
    if let Some(meant) = key.strip_prefix(PREFIX).and_then(|name| nearest(name, KEYS)) {
        return Some(warning.hint(format!("did you mean `{PREFIX}{meant}`?")));
    }
    let steers_sync = [PREFIX, "argocd.argoproj.io/", "helm.sh/"].iter().any(|prefix| key.starts_with(prefix));
    steers_sync.then(|| warning.hint("put it on the generated objects with spec.patches"))
}
