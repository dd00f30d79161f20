//! Reads and merges kubeconfig files. Only the entries that the context uses need to be valid.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use kube::Config;
use kube::config::{AuthInfo, Cluster, Context, ExecAuthCluster};
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position};

use super::{describe_error, parse_url, proxy};

/// The fields that hold a path, which is relative to the file it stands in.
const PATHS: [&str; 4] = ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile"];
const COMMAND: &str = "/exec/command";

/// The kubeconfig files in their order. The first that defines something wins.
pub struct Kubeconfigs(Vec<KubeconfigFile>);

struct KubeconfigFile {
    path: PathBuf,
    content: Node,
}

impl Kubeconfigs {
    /// Reads the file that `flag` names, which must exist. Without it, reads those of `KUBECONFIG` or the default,
    /// which need not.
    pub fn load(flag: Option<&Path>) -> Result<Self, Diagnostic> {
        let paths = match flag {
            Some(path) => vec![path.to_owned()],
            None => default_paths(),
        };
        let mut files = Vec::new();
        for path in paths {
            files.push(KubeconfigFile { content: read(&path)?, path });
        }
        Ok(Self(files))
    }

    pub fn current_context(&self) -> Option<&str> {
        self.0.iter().find_map(|file| file.content.str_at(&["current-context"]).filter(|name| !name.is_empty()))
    }

    /// Builds the configuration of one context.
    pub fn config(&self, context: &str) -> Result<Config, Diagnostic> {
        let (context, _) = self.entry::<Context>("context", context)?;
        let (cluster, position) = self.entry::<Cluster>("cluster", &context.cluster)?;
        let unusable = |why: String| {
            let error = Diagnostic::error(format!("cannot use the kubeconfig's cluster {}: {why}", context.cluster));
            error.at(position).hint("correct it, or get a new kubeconfig")
        };
        let details = ExecAuthCluster::try_from(&cluster).map_err(|why| unusable(describe_error(&why)))?;
        let mut config = server_config(&cluster, details.certificate_authority_data.as_deref()).map_err(unusable)?;
        config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url)?;
        config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
        if let Some(user) = &context.user {
            config.auth_info = self.entry::<AuthInfo>("user", user)?.0;
        }
        if let Some(plugin) = &mut config.auth_info.exec
            && plugin.provide_cluster_info
        {
            plugin.cluster = Some(details);
        }
        Ok(config)
    }

    /// Returns the first entry with this name, and where it stands. `kind` is `context`, `cluster` or `user`.
    fn entry<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<(T, Option<Position>), Diagnostic> {
        let list = format!("{kind}s");
        let mut entries = Vec::new();
        for file in &self.0 {
            entries.extend(file.content.items_at(&[&list]).iter().map(|entry| (&file.path, entry)));
        }
        let Some((path, entry)) = entries.iter().find(|(_, entry)| entry.str_at(&["name"]) == Some(name)) else {
            let error = Diagnostic::error(format!("the kubeconfig has no {kind} {name}"));
            let known = entries.iter().filter_map(|(_, entry)| entry.str_at(&["name"]));
            return Err(error.hint(format!("see `kubectl config get-{list}`")).suggest(name, known));
        };
        let parsed =
            serde_json::to_value(entry.get(kind)).and_then(|fields| serde_json::from_value(tidy(fields, path)));
        parsed.map(|parsed| (parsed, entry.position)).map_err(|why| {
            // What precedes the expectation quotes the value, so it is cut off, and the error is not kept as the cause.
            let why = why.to_string();
            let why = why.rsplit_once(", expected ").map_or(why.clone(), |(_, wanted)| format!("expected {wanted}"));
            let error = Diagnostic::error(format!("the kubeconfig's {kind} {name} is not valid: {why}"));
            error.at(entry.position).hint("correct it, or get a new kubeconfig")
        })
    }
}

/// Returns those of the files in `KUBECONFIG` that exist, or else `~/.kube/config` if that does.
fn default_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    match env::var_os("KUBECONFIG") {
        Some(list) if !list.is_empty() => paths.extend(env::split_paths(&list)),
        _ => paths.extend(env::home_dir().map(|home| home.join(".kube/config"))),
    }
    // A file that cannot be looked at is an error, not an absence: the next file may be for another cluster.
    paths.retain(|path| path.try_exists().unwrap_or(true));
    paths
}

fn read(path: &Path) -> Result<Node, Diagnostic> {
    let hint = "correct the kubeconfig, or choose another with --kubeconfig";
    let unusable =
        |why: &str| Diagnostic::error(format!("cannot read the kubeconfig {}: {why}", path.display())).hint(hint);
    let bytes = fs::read(path).map_err(|why| unusable(&why.to_string()).caused_by(why))?;
    let documents =
        yaml::parse(&encoding_rs::UTF_8.decode(&bytes).0, FileName::new(&path.to_string_lossy()), Dialect::Kubectl);
    match documents.map_err(|why| why.hint(hint))?.into_iter().next() {
        Some(file) if file.as_map().is_none() => Err(unusable(&format!("it holds {}, not a map", file.type_name()))),
        file => Ok(file.unwrap_or_default()),
    }
}

/// Drops empty fields, which to kubectl are unset, and makes paths absolute.
fn tidy(mut fields: Value, file: &Path) -> Value {
    if fields.is_null() {
        fields = serde_json::json!({});
    }
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    let file = path::absolute(file).unwrap_or_default();
    for field in PATHS.into_iter().chain([COMMAND]) {
        // A bare command is looked for on PATH.
        if let (Some(Value::String(path)), Some(dir)) = (fields.pointer_mut(field), file.parent())
            && (field != COMMAND || path.contains('/'))
        {
            *path = dir.join(&*path).to_string_lossy().into_owned();
        }
    }
    fields
}

/// Builds the part of the configuration that says where the server is and how it is verified.
fn server_config(cluster: &Cluster, authority: Option<&[u8]>) -> Result<Config, String> {
    let server = cluster.server.as_deref().and_then(|server| parse_url(server, "https"));
    let mut config = Config::new(server.ok_or("its server is missing or is not a URL")?);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone();
    if let Some(authority) = authority {
        if config.accept_invalid_certs {
            return Err("it has both a certificate authority and insecure-skip-tls-verify".into());
        }
        let blocks = pem::parse_many(authority).unwrap_or_default().into_iter();
        let certificates: Vec<_> = blocks.filter(|it| it.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect();
        if certificates.is_empty() {
            return Err("its certificate authority is not a PEM certificate".into());
        }
        config.root_cert = Some(certificates);
    }
    Ok(config)
}
