//! Keeps OIDC tokens in the kubeconfig that they came from. This is the only write to a kubeconfig.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Node, yaml};

use super::super::kubeconfig;
use super::{ID_TOKEN, ISSUER, REFRESH_TOKEN, issuer, setting};

const CONFIG: [&str; 3] = ["user", "auth-provider", "config"];
/// kubectl holds its lock for one write. One that stays longer was left behind, and must not cost the tokens.
const WAIT_FOR_KUBECTL: Duration = Duration::from_secs(1);

/// A kubeconfig whose tokens no other connection of Windlass renews meanwhile, in this process or in another.
pub struct Store {
    /// The path as it was given, beside which kubectl puts its lock.
    named: PathBuf,
    /// The path without symbolic links.
    real: PathBuf,
    _lock: Option<File>,
}

impl Store {
    /// Locks the directory, since the file is replaced. Such a lock ends with its process, however that ends.
    pub async fn lock(path: &Path) -> Self {
        let real = fs::canonicalize(path).unwrap_or(path.into());
        let lock = real.parent().and_then(|dir| File::open(dir).ok());
        if let Some(lock) = &lock {
            wait_while(issuer::TIMEOUT * 3, || matches!(lock.try_lock(), Err(TryLockError::WouldBlock))).await;
        }
        Self { named: path.into(), real, _lock: lock }
    }

    /// The settings of a user's auth provider, as they are now.
    pub fn config_of(&self, user: &str) -> Option<Node> {
        let (_, content) = self.read().ok()?;
        content.items_at(&["users"]).iter().find(|entry| kubeconfig::name_of(entry) == Some(user))?.at(&CONFIG).cloned()
    }

    pub fn check_writable(&self) -> io::Result<()> {
        if !self.real.is_file() {
            return Err(io::Error::other("it is no regular file"));
        }
        File::options().write(true).open(&self.real).map(drop)
    }

    /// Gives the tokens of `config` to every user in the file who has the refresh token `spent`.
    pub async fn replace_tokens(&self, spent: &str, config: &Node) -> io::Result<()> {
        let mut kubectl_lock = self.named.clone().into_os_string();
        kubectl_lock.push(".lock");
        let mut has_lock = false;
        wait_while(WAIT_FOR_KUBECTL, || {
            let created = File::create_new(&kubectl_lock);
            has_lock = created.is_ok();
            created.is_err_and(|why| why.kind() == io::ErrorKind::AlreadyExists)
        })
        .await;
        let written = self.read().and_then(|(text, content)| self.write(&self.edit(text, content, spent, config)));
        if has_lock {
            let _ = fs::remove_file(&kubectl_lock);
        }
        written
    }

    fn read(&self) -> io::Result<(String, Node)> {
        let text = kubeconfig::read(&self.named).map_err(|why| io::Error::other(why.message))?;
        let content = kubeconfig::parse(&text, &self.named).map_err(|why| io::Error::other(why.message))?;
        Ok((text, content))
    }

    /// Swaps the tokens in the text, which keeps comments and layout. If that does not give the right content, as when
    /// there was no ID token, the file is written anew.
    fn edit(&self, mut text: String, mut content: Node, spent: &str, config: &Node) -> String {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        let mut users = content.items_at(&["users"]).to_vec();
        for stored in users.iter_mut().filter_map(|user| user.at_mut(&CONFIG)) {
            if setting(stored, REFRESH_TOKEN) != Some(spent) || setting(stored, ISSUER) != setting(config, ISSUER) {
                continue;
            }
            for key in [ID_TOKEN, REFRESH_TOKEN] {
                let Some(new) = setting(config, key) else { continue };
                if let Some(old) = setting(stored, key) {
                    text = text.replace(old, new);
                }
                stored.set_at(&[key], new);
            }
        }
        content.set_at(&["users"], users);
        if kubeconfig::parse(&text, &self.named).is_ok_and(|edited| edited == content) {
            text
        } else if is_json {
            serde_json::to_string_pretty(&content).unwrap_or_else(|_| content.to_json()) + "\n"
        } else {
            yaml::write_wide(&content)
        }
    }

    /// Replaces the file in one step where that is possible. It is not for a file that is mounted by itself.
    fn write(&self, text: &str) -> io::Result<()> {
        let replace = || {
            let old = fs::metadata(&self.real)?;
            let mut new = NamedTempFile::new_in(self.real.parent().unwrap_or(Path::new(".")))?;
            fchown(&new, Some(old.uid()), Some(old.gid()))?;
            new.write_all(text.as_bytes())?;
            new.as_file().set_permissions(old.permissions())?;
            new.as_file().sync_all()?;
            new.persist(&self.real).map(drop).map_err(|why| why.error)
        };
        replace().or_else(|why: io::Error| match why.kind() {
            // Writing in place would lose the whole file.
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Err(why),
            _ => fs::write(&self.real, text),
        })
    }
}

async fn wait_while(longest: Duration, mut is_taken: impl FnMut() -> bool) {
    let deadline = Instant::now() + longest;
    while is_taken() && Instant::now() < deadline {
        sleep(Duration::from_millis(20)).await;
    }
}
