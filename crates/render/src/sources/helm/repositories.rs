//! The repositories that `helm repo add` has named, read from Helm's own file.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::io::files;

/// Returns the address of the repository that was added under `name`. It may hold credentials.
pub(super) fn address_of(name: &str) -> Option<String> {
    let listed = files::read_settings(&file(|variable| env::var_os(variable))?).ok()?;
    let entry = listed.items_at(&["repositories"]).iter().find(|entry| entry.str_at(&["name"]) == Some(name))?;
    entry.str_at(&["url"]).map(String::from)
}

/// Finds the file where Helm 3 and 4 look for it.
fn file(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    if let Some(file) = variable("HELM_REPOSITORY_CONFIG") {
        return Some(file.into());
    }
    let directory = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_platform = || match env::consts::OS {
        "windows" => directory("APPDATA"),
        "macos" => Some(directory("HOME")?.join("Library/Preferences")),
        _ => Some(directory("HOME")?.join(".config")),
    };
    let of_user = || Some(directory("XDG_CONFIG_HOME").or_else(of_platform)?.join("helm"));
    Some(directory("HELM_CONFIG_HOME").or_else(of_user)?.join("repositories.yaml"))
}
