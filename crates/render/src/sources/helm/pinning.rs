//! Tells a chart that stays what it is from one that is resolved anew at each run.

use std::sync::LazyLock;

use regex::Regex;
use windlass_fetch::address;

use super::{Remote, repositories};

/// A version with all three numbers. To Helm, `1.2` is a range.
const VERSION: &str = r"v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?([+_][0-9A-Za-z.-]+)?";

static EXACT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&format!("^=? *({VERSION})$")).ok());
/// The end of an OCI reference with a version for its tag or with a digest, or that of the URL of a version's archive.
static PINNED_ADDRESS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(&format!(r"^oci://.*(:{VERSION}|@sha256:[0-9a-f]{{64}})$|^https?://.*-{VERSION}\.tgz$")).ok()
});

impl Remote<'_> {
    /// Returns a name, without credentials, under which the chart may be kept for later runs.
    /// There is none if it may stand for another version by then.
    pub(super) fn lasting_name(&self) -> Option<String> {
        let Self { chart, repo, version, plain_http } = *self;
        let has_exact_version = version.is_some_and(admits_one_version);
        let has_pinned_address = PINNED_ADDRESS.as_ref()?.is_match(&address::shown(chart));
        let (is_pinned, repo, chart) = match repo {
            Some(repo) => (has_exact_version, repo.to_owned(), chart),
            None if chart.starts_with("oci://") => (has_exact_version || has_pinned_address, String::new(), chart),
            // Helm ignores a version that is given with a URL.
            None if chart.contains("://") => (has_pinned_address, String::new(), chart),
            // The name of a repository can be given to another one, so its address counts.
            None => {
                let (added, chart) = chart.split_once('/')?;
                (has_exact_version, repositories::address_of(added)?, chart)
            }
        };
        let [repo, chart] = [repo.trim_end_matches('/'), chart].map(address::without_password);
        is_pinned.then(|| format!("{repo}\n{chart}\n{}\n{plain_http}", version.unwrap_or_default()))
    }
}

/// Whether each alternative of a range demands one and the same version, as that of a locked dependency does.
fn admits_one_version(range: &str) -> bool {
    let exact = |term| Some(EXACT.as_ref()?.captures(str::trim(term))?.get(1)?.as_str());
    let mut demanded = range.split("||").map(|alternative| alternative.split(',').filter_map(exact).next_back());
    demanded.next().flatten().is_some_and(|first| demanded.all(|other| other == Some(first)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(chart: &str, repo: Option<&str>, version: Option<&str>) -> Option<String> {
        Remote { chart, repo, version, plain_http: false }.lasting_name()
    }

    #[test]
    fn only_one_version_is_pinned() {
        for version in ["1.2.3", "v1.2.3", "=1.2.3", "1.2.3-rc.1+5", "^1, =1.2.3", "1.x , =1.2.3|| 2.x, =1.2.3"] {
            assert!(admits_one_version(version), "{version}");
        }
        for range in
            ["", "1", "1.2", "1.2.x", "^1.2.3", ">=1.2.3", "!=1.2.3", "1.2.3 - 1.4.0", "1.2.3 || 1.2.4", "1.2.3 || ^2"]
        {
            assert!(!admits_one_version(range), "{range}");
        }
    }

    #[test]
    fn an_address_pins_by_its_tag_its_digest_or_its_file() {
        for (chart, version, is_pinned) in [
            ("oci://example.test/shop", Some("1.2.3"), true),
            ("oci://example.test/shop:1.2.3", None, true),
            (&format!("oci://example.test/shop@sha256:{}", "a".repeat(64)), None, true),
            ("oci://example.test:5000/shop", None, false),
            ("oci://example.test/shop:1.2", None, false),
            ("https://example.test/shop-1.2.3.tgz", None, true),
            ("https://example.test/shop-latest.tgz", Some("1.2.3"), false),
        ] {
            assert_eq!(name(chart, None, version).is_some(), is_pinned, "{chart}");
        }
    }

    #[test]
    fn a_name_has_the_place_and_no_credentials() {
        let at = |repo| name("shop", Some(repo), Some("1.2.3")).unwrap();
        assert_eq!(at("https://me:hunter2@example.test/a/"), at("https://example.test/a"));
        assert_ne!(at("https://example.test/a"), at("https://example.test/b"));
        assert_ne!(at("https://example.test/a?team=1"), at("https://example.test/a?team=2"));
    }
}
