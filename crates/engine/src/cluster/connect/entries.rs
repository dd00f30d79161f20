//! The clusters and users of a kubeconfig. As for kubectl, a null and an empty string leave a field unset, and unknown
//! fields are passed over. No error quotes a value.

use std::fs;
use std::path::{self, Path, PathBuf};

use windlass_manifest::{Diagnostic, Node, Position};

use super::address::{Address, Login};
use super::{encoding, proxy};

/// The extension of a cluster that is handed to a credential plugin.
const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// Where the API server is, and how it is verified.
#[derive(Clone)]
pub struct Server {
    pub address: Address,
    pub proxy: Option<Address>,
    pub authority: Option<Pem>,
    pub skips_verification: bool,
    pub tls_name: Option<String>,
    pub disables_compression: bool,
    /// The fields that a credential plugin may ask for, without the authority.
    pub for_plugin: Node,
    pub position: Option<Position>,
}

#[derive(Clone, Default)]
pub struct User {
    pub certificate: Option<Pem>,
    pub key: Option<Pem>,
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
    pub login: Option<Login>,
    pub plugin: Option<Plugin>,
    pub provider: Option<Provider>,
    pub impersonation: Impersonation,
    pub position: Option<Position>,
}

#[derive(Clone, Default)]
pub struct Impersonation {
    pub user: Option<String>,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: Vec<(String, String)>,
}

/// A user's `exec`.
#[derive(Clone)]
pub struct Plugin {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub api_version: Option<String>,
    pub install_hint: Option<String>,
    pub wants_cluster: bool,
    pub may_prompt: bool,
    pub must_prompt: bool,
}

/// A user's `auth-provider`, and where it is written.
#[derive(Clone)]
pub struct Provider {
    pub name: String,
    pub config: Node,
    pub file: PathBuf,
    pub user: String,
}

/// Certificates or a key, which stand in the kubeconfig or in a file of their own.
#[derive(Clone)]
pub enum Pem {
    Inline(Vec<u8>),
    File(PathBuf),
}

impl Pem {
    pub fn read(&self) -> Result<Vec<u8>, Diagnostic> {
        match self {
            Self::Inline(bytes) => Ok(bytes.clone()),
            Self::File(path) => fs::read(path).map_err(|why| {
                let error = Diagnostic::error(format!("cannot read {}: {why}", path.display()));
                error.hint("correct the path, or get a new kubeconfig").caused_by(why)
            }),
        }
    }
}

/// The fields of a context, a cluster or a user, or of a map inside one.
#[derive(Clone)]
pub struct Fields<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub file: &'a Path,
    pub position: Option<Position>,
    pub node: Node,
}

impl Fields<'_> {
    pub fn server(&self) -> Result<Server, Diagnostic> {
        let address = self.text("server")?.and_then(|server| Address::parse(&server, "https"));
        let address = address.filter(|address| matches!(address.scheme(), "http" | "https"));
        let address = address.ok_or_else(|| self.invalid("server", "is missing, or is not an http or https URL"))?;
        let proxy = proxy::choose(self.text("proxy-url")?.as_deref(), &address.uri);
        let authority = self.pem("certificate-authority")?;
        let skips_verification = self.flag("insecure-skip-tls-verify")?;
        if skips_verification && authority.is_some() && address.has_tls() {
            return Err(self.invalid("insecure-skip-tls-verify", "contradicts its certificate authority"));
        }
        let mut for_plugin = Node::default();
        for key in ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"] {
            if let Some(value) = self.get(key) {
                for_plugin.set_at(&[key], value.clone());
            }
        }
        let extensions = self.node.items_at(&["extensions"]);
        let extension = extensions.iter().find(|it| it.str_at(&["name"]) == Some(PLUGIN_EXTENSION));
        for_plugin.set_at(&["config"], extension.and_then(|it| it.get("extension")).cloned().unwrap_or_default());
        Ok(Server {
            address,
            proxy: proxy.map_err(|error| error.at(self.get("proxy-url").and_then(|url| url.position)))?,
            authority,
            skips_verification,
            tls_name: self.text("tls-server-name")?,
            disables_compression: self.flag("disable-compression")?,
            for_plugin,
            position: self.position,
        })
    }

    pub fn user(&self) -> Result<User, Diagnostic> {
        let password = self.text("password")?.unwrap_or_default();
        let certificate = self.pem("client-certificate")?;
        let key = self.pem("client-key")?;
        if certificate.is_some() && key.is_none() {
            return Err(self.invalid("client-key", "is missing beside its client certificate"));
        }
        Ok(User {
            certificate,
            key,
            token: self.text("token")?,
            token_file: self.text("tokenFile")?.map(|path| self.resolve(&path)),
            login: self.text("username")?.map(|user| Login { user, password }),
            plugin: self.map("exec")?.map(|exec| exec.plugin()).transpose()?,
            provider: self.map("auth-provider")?.map(|provider| provider.provider()).transpose()?,
            impersonation: self.impersonation()?,
            position: self.position,
        })
    }

    fn impersonation(&self) -> Result<Impersonation, Diagnostic> {
        let mut extra = Vec::new();
        if let Some(lists) = self.map("as-user-extra")? {
            for (key, _) in lists.node.entries_at(&[]) {
                extra.extend(lists.texts(key)?.into_iter().map(|value| (key.to_string(), value)));
            }
        }
        Ok(Impersonation { user: self.text("as")?, uid: self.text("as-uid")?, groups: self.texts("as-groups")?, extra })
    }

    fn plugin(&self) -> Result<Plugin, Diagnostic> {
        let command = self.text("command")?.ok_or_else(|| self.invalid("command", "is missing"))?;
        let mut env = Vec::new();
        for variable in self.list("env")? {
            let variable = Self { node: variable.clone(), ..self.clone() };
            let name = variable.text("name")?.ok_or_else(|| self.invalid("env", "has a variable without a name"))?;
            env.push((name, variable.text("value")?.unwrap_or_default()));
        }
        let (may_prompt, must_prompt) = match self.text("interactiveMode")?.as_deref() {
            None | Some("IfAvailable") => (true, false),
            Some("Always") => (true, true),
            Some("Never") => (false, false),
            Some(_) => return Err(self.invalid("interactiveMode", "must be Never, IfAvailable or Always")),
        };
        Ok(Plugin {
            // A bare command is looked for on PATH.
            command: if command.contains('/') { self.resolve(&command) } else { command.into() },
            args: self.texts("args")?,
            env,
            api_version: self.text("apiVersion")?,
            install_hint: self.text("installHint")?,
            wants_cluster: self.flag("provideClusterInfo")?,
            may_prompt,
            must_prompt,
        })
    }

    fn provider(&self) -> Result<Provider, Diagnostic> {
        Ok(Provider {
            name: self.text("name")?.unwrap_or_default(),
            config: self.map("config")?.map(|config| config.node).unwrap_or_default(),
            file: self.file.into(),
            user: self.name.into(),
        })
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, Diagnostic> {
        Ok(self.typed(key, "a string", Node::as_str)?.map(String::from))
    }

    fn flag(&self, key: &str) -> Result<bool, Diagnostic> {
        Ok(self.typed(key, "true or false", Node::as_bool)?.unwrap_or(false))
    }

    fn list(&self, key: &str) -> Result<&[Node], Diagnostic> {
        Ok(self.typed(key, "a list", Node::as_list)?.unwrap_or_default())
    }

    fn texts(&self, key: &str) -> Result<Vec<String>, Diagnostic> {
        let text = |item: &Node| if item.is_null() { Some(String::new()) } else { item.as_str().map(String::from) };
        let texts: Option<_> = self.list(key)?.iter().map(text).collect();
        texts.ok_or_else(|| self.invalid(key, "must hold only strings"))
    }

    pub fn map(&self, key: &str) -> Result<Option<Self>, Diagnostic> {
        let node = self.typed(key, "a map", |node| node.as_map().map(|_| node.clone()))?;
        Ok(node.map(|node| Self { node, ..self.clone() }))
    }

    /// Reads the field `KEY-data`, or else the path in `KEY`.
    fn pem(&self, key: &str) -> Result<Option<Pem>, Diagnostic> {
        let data_key = format!("{key}-data");
        let data = encoding::base64(&self.text(&data_key)?.unwrap_or_default());
        match data.ok_or_else(|| self.invalid(&data_key, "is not base64"))? {
            data if data.is_empty() => Ok(self.text(key)?.map(|path| Pem::File(self.resolve(&path)))),
            data => Ok(Some(Pem::Inline(data))),
        }
    }

    /// A path is relative to the file that it stands in.
    fn resolve(&self, path: &str) -> PathBuf {
        path::absolute(self.file).unwrap_or_default().parent().unwrap_or(Path::new("")).join(path)
    }

    fn get(&self, key: &str) -> Option<&Node> {
        self.node.get(key).filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    fn typed<'n, T>(
        &'n self,
        key: &str,
        wanted: &str,
        read: impl Fn(&'n Node) -> Option<T>,
    ) -> Result<Option<T>, Diagnostic> {
        let Some(value) = self.get(key) else { return Ok(None) };
        read(value).map(Some).ok_or_else(|| self.invalid(key, &format!("must be {wanted}, not {}", value.type_name())))
    }

    fn invalid(&self, key: &str, why: &str) -> Diagnostic {
        Diagnostic::error(format!("the kubeconfig's {} {} is not valid: `{key}` {why}", self.kind, self.name))
            .at(self.get(key).and_then(|value| value.position).or(self.position))
            .hint("correct it, or get a new kubeconfig")
    }
}
