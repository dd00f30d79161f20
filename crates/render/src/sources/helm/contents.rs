//! The files that helm will load for a chart, with those of the charts and archives within it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use flate2::read::GzDecoder;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Value};

use crate::io::fence::{self, Fence};
use crate::io::files;
use crate::io::reads::Look;

const SCHEMA: &str = "values.schema.json";
const DESCRIPTIONS: [&str; 3] = ["Chart.yaml", "requirements.yaml", SCHEMA];
const MAX_NESTED_ARCHIVES: usize = 16;
/// What all archives of a chart may hold together. helm itself unpacks no more than 100 MiB of each.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const HEADER_BYTES: u64 = 512;

pub(super) struct File {
    /// See [`walk`].
    pub path: PathBuf,
    /// Null but for the files that describe a chart.
    pub document: Node,
}

/// Refuses a chart that would make helm read outside the fence: through a link, or through a reference in a schema.
///
/// Every chart on disk comes by here before helm gets it, so this is where the render's reads gain it.
pub(crate) fn confine(chart: &Path, fence: &Fence) -> Result<(), Diagnostic> {
    fence.note(Look::Whole, chart);
    if fence.is_up() { refuse_schemas_on_disk(chart, &list(chart, fence)?) } else { Ok(()) }
}

pub(super) fn refuse_schemas_on_disk(chart: &Path, contents: &[File]) -> Result<(), Diagnostic> {
    let mut schemas = contents.iter().filter(|file| file.path.ends_with(SCHEMA));
    match schemas.find_map(|file| Some((file, reference_to_disk(&file.document, false)?))) {
        Some((file, reference)) => {
            let position = chart.is_dir().then(|| files::whole(&chart.join(&file.path)));
            Err(fence::outside(reference).note(format!("{} refers to it", file.path.display())).at(position))
        }
        None => Ok(()),
    }
}

/// helm resolves a relative reference from the root of the file system, unless an `$id` gives it another base.
fn reference_to_disk(schema: &Node, has_base: bool) -> Option<&str> {
    let is_on_web = |address: &str| ["http://", "https://", "urn:"].iter().any(|start| address.starts_with(start));
    let leads_to_disk = |address: &&str| {
        let has_scheme = address.split(['/', '#']).next().is_some_and(|start| start.contains(':'));
        !(is_on_web(address) || address.is_empty() || address.starts_with('#') || (has_base && !has_scheme))
    };
    let mut own =
        ["$ref", "$dynamicRef", "$recursiveRef", "$schema"].into_iter().filter_map(|key| schema.str_at(&[key]));
    let has_base = match schema.str_at(&["$id"]).or(schema.str_at(&["id"])) {
        Some(id) if id.contains(':') => is_on_web(id),
        _ => has_base,
    };
    own.find(leads_to_disk).or_else(|| match &schema.value {
        Value::List(items) => items.iter().find_map(|item| reference_to_disk(item, has_base)),
        Value::Map(map) => map.iter().find_map(|(_, value)| reference_to_disk(value, has_base)),
        _ => None,
    })
}

pub(super) fn list(chart: &Path, fence: &Fence) -> Result<Vec<File>, Diagnostic> {
    let mut found = Vec::new();
    walk(chart, fence, &|_, _| false, &mut |path, read| {
        let mut document = Node::default();
        if DESCRIPTIONS.iter().any(|name| path.ends_with(name)) {
            // helm says what is wrong with one that cannot be read.
            let parsed =
                files::decode(read()?).and_then(|text| yaml::parse(&text, FileName::new("chart"), Dialect::Settings));
            document = parsed.unwrap_or_default().into_iter().next().unwrap_or_default();
        }
        found.push(File { path: path.to_owned(), document });
        Ok(())
    })?;
    Ok(found)
}

/// Takes a file's path within the chart, and a function that reads it.
type Visit<'a> = dyn FnMut(&Path, &mut dyn FnMut() -> io::Result<Vec<u8>>) -> io::Result<()> + 'a;

/// Visits each file of a chart. An archive in `charts/` counts as a directory of that name, without the extension.
///
/// `skips` is asked about what is on disk, with its path within the chart and whether it is a directory.
pub(super) fn walk(
    chart: &Path,
    fence: &Fence,
    skips: &dyn Fn(&Path, bool) -> bool,
    visit: &mut Visit<'_>,
) -> Result<(), Diagnostic> {
    fence.check(chart)?;
    let unpacked = &mut 0;
    if !chart.is_dir() {
        return in_archive(&files::read_bytes(chart)?, Path::new(""), 0, unpacked, visit)
            .map_err(|why| files::unreadable(chart, why));
    }
    let mut pending = vec![chart.to_owned()];
    let mut followed = HashSet::new();
    // Each link is followed once, so that a loop ends.
    let mut is_new = |parent: &Path, link: &OsStr| followed.insert(parent.canonicalize().ok().map(|it| it.join(link)));
    while let Some(directory) = pending.pop() {
        for entry in directory.read_dir().map_err(|why| files::unreadable(&directory, why))?.flatten() {
            let path = entry.path();
            let within = path.strip_prefix(chart).unwrap_or(&path);
            let is_link = entry.file_type().is_ok_and(|it| it.is_symlink());
            if is_link {
                fence.check(&path).map_err(|problem| problem.at(files::whole(&path)))?;
            }
            if path.is_file() && !skips(within, false) {
                let mut read = || files::read_all(std::fs::File::open(&path)?, 0);
                add(within, &mut read, 0, unpacked, visit).map_err(|why| files::unreadable(&path, why))?;
            } else if path.is_dir() && !skips(within, true) && (!is_link || is_new(&directory, &entry.file_name())) {
                pending.push(path);
            }
        }
    }
    Ok(())
}

fn in_archive(bytes: &[u8], place: &Path, depth: usize, unpacked: &mut u64, visit: &mut Visit<'_>) -> io::Result<()> {
    if depth > MAX_NESTED_ARCHIVES {
        return Err(io::Error::other("its archives are nested too deeply"));
    }
    for entry in tar::Archive::new(GzDecoder::new(bytes).take(MAX_UNPACKED_BYTES)).entries()? {
        let mut entry = entry?;
        *unpacked = unpacked.saturating_add(entry.size()).saturating_add(HEADER_BYTES);
        if *unpacked > MAX_UNPACKED_BYTES {
            return Err(io::Error::other(format!(
                "it unpacks to more than the limit of {} MiB",
                MAX_UNPACKED_BYTES >> 20
            )));
        }
        if !entry.header().entry_type().is_dir() {
            let path = PathBuf::from(entry.path()?.to_string_lossy().replace('\\', "/"));
            // An archive has all its files in one directory, whose name does not count.
            let within = path.components().skip(1).filter(|part| matches!(part, Component::Normal(_)));
            add(
                &place.join(PathBuf::from_iter(within)),
                &mut || files::read_all(&mut entry, 0),
                depth + 1,
                unpacked,
                visit,
            )?;
        }
    }
    Ok(())
}

fn add(
    path: &Path,
    read: &mut dyn FnMut() -> io::Result<Vec<u8>>,
    depth: usize,
    unpacked: &mut u64,
    visit: &mut Visit<'_>,
) -> io::Result<()> {
    if files::has_extension(path, &["tgz"]) && path.parent().is_some_and(|parent| parent.ends_with("charts")) {
        return in_archive(&read()?, &path.with_extension(""), depth, unpacked, visit);
    }
    visit(path, read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_archives_of_a_chart_share_one_limit() {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        let mut header = tar::Header::new_gnu();
        header.set_size(1000);
        archive.append_data(&mut header, "chart/file", &[0; 1000][..]).unwrap();
        let bytes = archive.into_inner().unwrap().finish().unwrap();
        let mut unpacked = MAX_UNPACKED_BYTES - 2000;
        let mut unpack = || in_archive(&bytes, Path::new(""), 0, &mut unpacked, &mut |_, _| Ok(()));
        unpack().unwrap();
        assert!(unpack().unwrap_err().to_string().contains("limit of 256 MiB"));
    }
}
