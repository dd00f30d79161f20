//! Fetches charts from repositories and registries, and keeps those of an exact version for later runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use windlass_fetch::{Archives, address};
use windlass_manifest::Diagnostic;

use super::contents;
use super::program::{Call, Helm, no_scratch, scratch};
use crate::io::fence::Fence;
use crate::io::files;

/// A chart to fetch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Remote<'a> {
    /// The chart's name in `repo`. Without a `repo`, it is `REPO/NAME`, an OCI reference or a URL.
    pub chart: &'a str,
    pub repo: Option<&'a str>,
    /// A version or a range. The default is the latest.
    pub version: Option<&'a str>,
    pub plain_http: bool,
}

impl Helm {
    /// Fetches a chart's archive into `directory`, and returns its path. `program` defaults to `helm`.
    pub fn pull(&self, program: Option<&str>, remote: Remote<'_>, directory: &Path) -> Result<PathBuf, Diagnostic> {
        let Remote { chart, repo, version, plain_http } = remote;
        if let Some(repo) = repo {
            self.reader.fence.check_address(repo)?;
        } else if chart.contains(':') {
            self.reader.fence.check_address(chart)?;
        }
        self.reader.cache.check_online(&format!("the chart {}", address::shown(chart)))?;
        self.reader.note_remote(remote.lasting_name().is_some());
        let key = format!("{:?}", (program, chart, repo, version, plain_http));
        let bytes = self.reader.cache.charts.get(key, || self.find_or_download(program, remote))?;
        let archive = TempDir::new_in(directory).map_err(no_scratch)?.keep().join("chart.tgz");
        fs::write(&archive, bytes).map_err(no_scratch)?;
        if self.reader.fence.is_up() {
            contents::refuse_schemas_on_disk(&archive, &contents::list(&archive, &Fence::default())?)?;
        }
        Ok(archive)
    }

    fn find_or_download(&self, program: Option<&str>, remote: Remote<'_>) -> Result<Arc<[u8]>, Diagnostic> {
        let entry = Archives::in_cache("charts").zip(remote.lasting_name());
        if !self.reader.refetches_charts
            && let Some(bytes) = entry.as_ref().and_then(|(cache, name)| cache.get(name))
        {
            return Ok(bytes.into());
        }
        // helm does not say what it calls the archive, so it gets a directory to itself.
        let own = scratch()?;
        let archive = self.download(program, remote, own.path())?;
        let bytes = files::read_bytes(&archive)?;
        if let Some((cache, name)) = entry.filter(|_| holds_a_chart(&archive)) {
            cache.keep(&name, &bytes);
        }
        Ok(bytes.into())
    }

    /// Has helm fetch the archive into an empty directory, and returns its path.
    fn download(&self, program: Option<&str>, remote: Remote<'_>, directory: &Path) -> Result<PathBuf, Diagnostic> {
        let (chart, repo) = match remote.repo {
            Some(repo) if repo.starts_with("oci://") => {
                (format!("{}/{}", repo.trim_end_matches('/'), remote.chart), None)
            }
            repo => (remote.chart.to_owned(), repo),
        };
        let mut call = Call::new(program, "pull");
        if let Some(repo) = repo {
            call.secrets.extend(address::secrets(repo).map(String::from));
        }
        call.secrets.extend(address::secrets(&chart).map(String::from));
        call.option("--destination", [directory]).option("--repo", repo).option("--version", remote.version);
        call.switch("--plain-http", remote.plain_http && chart.starts_with("oci://")).operands([&chart]);
        self.run(call, &format!("fetch the chart {chart}"))?;
        let archive = directory.read_dir().ok().and_then(|mut entries| entries.next()?.ok());
        let archive = archive.ok_or_else(|| Diagnostic::error("helm reports success, but fetched no chart"))?;
        Ok(archive.path())
    }
}

/// helm saves whatever a server answers, and a proxy's login page must not be kept as the chart.
fn holds_a_chart(archive: &Path) -> bool {
    contents::list(archive, &Fence::default()).is_ok_and(|all| all.iter().any(|file| file.path.ends_with("Chart.yaml")))
}
