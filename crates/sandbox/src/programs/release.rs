//! Installs the programs from their makers' release archives.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use windlass_fetch::{address, http};

use super::{KUBERNETES_VERSION, Sources};
use crate::lifecycle::Progress;
use crate::process::{API_SERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER};

const ETCD_VERSION: &str = "3.6.5";
const DOWNLOAD_WITHIN: Duration = Duration::from_secs(3600);

struct Archive {
    /// The URL of the release's folder, which holds the archive and the checksums.
    release: String,
    name: String,
    checksums: String,
    programs: &'static [&'static str],
}

pub fn install(sources: &Sources, prefix: &Path, report: &dyn Fn(Progress)) -> Result<(), String> {
    let platform = match (OS, ARCH) {
        ("linux", "x86_64") => "linux-amd64",
        ("linux", "aarch64") => "linux-arm64",
        _ => return Err(format!("there are none for {OS} on {ARCH}")),
    };
    let etcd = Archive {
        release: format!("{}/v{ETCD_VERSION}", sources.etcd_releases.trim_end_matches('/')),
        name: format!("etcd-v{ETCD_VERSION}-{platform}.tar.gz"),
        checksums: "SHA256SUMS".into(),
        programs: &[ETCD],
    };
    let kubernetes = Archive {
        release: format!("{}/v{KUBERNETES_VERSION}", sources.kubernetes_releases.trim_end_matches('/')),
        name: format!("kubernetes-server-{platform}.tar.gz"),
        checksums: format!("kubernetes-server-{platform}.tar.gz.sha256"),
        programs: &[API_SERVER, CONTROLLER_MANAGER, SCHEDULER],
    };
    for archive in [etcd, kubernetes] {
        let url = address::shown(&archive.url(&archive.name));
        report(Progress::Downloading { url: url.clone() });
        archive.install(prefix).map_err(|error| format!("{url}: {error}"))?;
    }
    Ok(())
}

impl Archive {
    fn url(&self, file: &str) -> String {
        format!("{}/{file}", self.release)
    }

    /// Downloads the archive, and unpacks it. Nothing is unpacked before the whole archive is verified.
    fn install(&self, prefix: &Path) -> io::Result<()> {
        let expected = self.published_checksum()?;
        let bin = prefix.join("bin");
        let download = prefix.join(&self.name);
        fs::create_dir_all(&bin)?;
        let mut file = File::create_new(&download)?;
        fs::remove_file(&download)?;
        let actual = copy_and_hash(http::get(&self.url(&self.name), DOWNLOAD_WITHIN)?, &mut file)?;
        if !actual.eq_ignore_ascii_case(&expected) {
            return Err(io::Error::other(format!("its SHA-256 checksum is {actual}, not the published {expected}")));
        }
        file.rewind()?;
        self.unpack(file, &bin)
    }

    /// Fetches the archive's checksum. The file holds either one bare checksum, or lines of `CHECKSUM  NAME`.
    fn published_checksum(&self) -> io::Result<String> {
        let text = http::get(&self.url(&self.checksums), DOWNLOAD_WITHIN)
            .and_then(|body| io::read_to_string(body.take(1 << 20)))
            .map_err(|error| io::Error::other(format!("cannot get {}: {error}", self.checksums)))?;
        let ours = |line: &str| {
            let mut words = line.split_whitespace();
            let checksum = words.next().filter(|word| hex::decode(word).is_ok_and(|bytes| bytes.len() == 32))?;
            let is_ours = words.next().is_none_or(|name| name.trim_start_matches('*') == self.name);
            is_ours.then(|| checksum.to_owned())
        };
        text.lines()
            .find_map(ours)
            .ok_or_else(|| io::Error::other(format!("{} has no checksum for it", self.checksums)))
    }

    /// Takes only our programs, by name, so no path in the archive decides where anything is written.
    fn unpack(&self, file: File, bin: &Path) -> io::Result<()> {
        for entry in tar::Archive::new(GzDecoder::new(file)).entries()? {
            let mut entry = entry?;
            let path = entry.path()?;
            let wanted = self.programs.iter().find(|program| path.ends_with(program));
            if let Some(program) = wanted
                && entry.header().entry_type().is_file()
            {
                let mut target = OpenOptions::new().write(true).create_new(true).mode(0o755).open(bin.join(program))?;
                io::copy(&mut entry, &mut target)?;
            }
        }
        Ok(())
    }
}

fn copy_and_hash(mut from: impl Read, to: &mut File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
}
