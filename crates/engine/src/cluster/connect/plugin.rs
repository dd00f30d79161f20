//! Runs a kubeconfig's `exec` credential plugin. What it prints is secret, and appears in no message.

use std::io::{self, IsTerminal};
use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;
use windlass_manifest::{Diagnostic, FileName, yaml};

use super::entries::{Plugin, Server};

/// The `status` of an ExecCredential.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Credential {
    /// Plugins say "never" with Go's zero time, or with a date at the very end of the calendar, which does not parse.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.expiration_timestamp.as_ref().filter(|time| !time.starts_with("0001-"))?.parse().ok()
    }
}

pub async fn run(plugin: &Plugin, server: &Server) -> Result<Credential, Diagnostic> {
    let program = plugin.command.display();
    let failed = |what: &str| {
        Diagnostic::error(format!("the credential plugin {program} {what}"))
            .hint("log in again, or run the plugin yourself to see why")
    };
    // Without a terminal, standard input may hold the manifests.
    let interactive = plugin.may_prompt && io::stdin().is_terminal();
    if plugin.must_prompt && !interactive {
        return Err(
            failed("needs a terminal").hint("run this in a terminal, or choose other credentials with --context")
        );
    }
    let child = command(plugin, server, interactive)?.spawn().map_err(|why| {
        failed(&format!("cannot be run: {why}"))
            .hint(plugin.install_hint.as_deref().unwrap_or("install it"))
            .caused_by(why)
    })?;
    let output =
        child.wait_with_output().await.map_err(|why| failed(&format!("cannot be heard: {why}")).caused_by(why))?;
    if !output.status.success() {
        return Err(failed(&format!("ended with {}", output.status)));
    }
    parse(&output.stdout)
        .ok_or_else(|| failed("printed no ExecCredential with a token, or with a certificate and its key"))
}

/// Builds the plugin's command. Its standard error is the user's, for its prompts and complaints.
fn command(plugin: &Plugin, server: &Server, interactive: bool) -> Result<Command, Diagnostic> {
    let mut spec = json!({"interactive": interactive});
    if plugin.wants_cluster {
        spec["cluster"] = json!(server.for_plugin);
        if let Some(authority) = &server.authority {
            spec["cluster"]["certificate-authority-data"] = BASE64_STANDARD.encode(authority.read()?).into();
        }
    }
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let mut command = Command::new(&plugin.command);
    command.args(&plugin.args).envs(plugin.env.iter().cloned());
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stdin(if interactive { Stdio::inherit() } else { Stdio::null() });
    command.stdout(Stdio::piped()).kill_on_drop(true);
    Ok(command)
}

/// Reads a plugin's output. Returns None unless it holds a token, or a certificate and its key.
fn parse(output: &[u8]) -> Option<Credential> {
    let documents = yaml::parse(str::from_utf8(output).ok()?, FileName::new("plugin"), yaml::Dialect::Kubectl).ok()?;
    let mut credential: Credential = serde_json::from_str(&documents.first()?.get("status")?.to_json()).ok()?;
    for field in [&mut credential.token, &mut credential.client_certificate_data, &mut credential.client_key_data] {
        field.take_if(|value| value.is_empty());
    }
    let has_certificate = credential.client_certificate_data.is_some() && credential.client_key_data.is_some();
    (credential.token.is_some() || has_certificate).then_some(credential)
}
