//! The sources of an app in a project, which bring their own settings.

mod settings;
pub(crate) mod target_path;
mod values;
mod values_from;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use windlass_formats::Written;
use windlass_formats::project::{self, Place, ReadAs, VarsIn};
use windlass_manifest::{Diagnostic, Node};

use crate::io::files;
use crate::options::Options;
use crate::origin::Origin;
use crate::pipeline::{self, Input, OnConflict, PreparedSource, with_default_position};
use crate::reader::Reader;
use crate::sources::detect::{self, Kind};
use crate::sources::helm::{self, ChartSource, Helm};
use crate::sources::kustomize::Overlay;
use crate::sources::plain::{Filter, Ignored};
use crate::transforms::variables::{Replacer, Variables};
use crate::{Rendered, all};

/// What a project says of one app at one target.
pub struct Declared<'a> {
    /// The directory of the project's file.
    pub base: &'a Path,
    pub sources: &'a [Written<project::Source>],
    /// The target's files of values, for every chart among the sources.
    /// They win over a source's files and inline values.
    pub values_files: &'a [String],
    pub values: Option<&'a Node>,
}

impl Declared<'_> {
    /// Renders the app. The settings for kustomize, Helm and jsonnet come from each source, and not from `options`.
    pub fn render(&self, options: &Options) -> Result<Rendered, Vec<Diagnostic>> {
        Reader::with_new(options, |reader| {
            let prepare = |source| {
                Entry::locate(self, source, options, reader)
                    .and_then(Entry::prepare)
                    .map_err(|problems| with_default_position(problems, source.position()))
            };
            let prepared = all(self.sources.par_iter().map(prepare).collect::<Vec<_>>())?;
            let has_values = self.values.is_some() || !self.values_files.is_empty();
            if has_values && !prepared.iter().any(|source| source.input.kind() == Kind::Chart) {
                let first = self.sources.first().and_then(Written::position);
                let problem = Diagnostic::error("the target has values, but no source is a Helm chart");
                return Err(problem.at(self.values.and_then(|values| values.position).or(first)).into());
            }
            pipeline::render(&prepared, OnConflict::KeepLast, options)
        })
    }
}

/// One source, found on disk unless it is a remote chart.
struct Entry<'a> {
    app: &'a Declared<'a>,
    source: &'a Written<project::Source>,
    options: &'a Options,
    /// The reader for the files of the project.
    project: &'a Reader,
    /// The reader for the files of the source, which may be in another repository.
    reader: Reader,
    /// The directory that the source's paths are relative to.
    root: PathBuf,
    path: Option<PathBuf>,
}

impl<'a> Entry<'a> {
    fn locate(
        app: &'a Declared<'a>,
        source: &'a Written<project::Source>,
        options: &'a Options,
        project: &'a Reader,
    ) -> Result<Self, Vec<Diagnostic>> {
        let (root, reader) = match Origin::of(source) {
            Some(origin) => {
                let (root, fence) = project.fetch(origin, app.base)?;
                (root, project.within(fence))
            }
            None if source.imported.is_confined => {
                (app.base.to_owned(), project.within(project.fence.or_around(app.base)?))
            }
            None => (app.base.to_owned(), project.clone()),
        };
        let path = source.path.as_ref().map(|path| or_current(root.join(path).components().collect()));
        if let Some(path) = &path {
            reader.fence.check(path)?;
            path.metadata().map_err(|why| files::unreadable(path, why))?;
        }
        Ok(Self { app, source, options, project, reader, root, path })
    }

    fn prepare(self) -> Result<PreparedSource<'a>, Vec<Diagnostic>> {
        let mut options = settings::options(self.source, &self.root, self.options);
        for path in &options.jsonnet.library_paths {
            self.reader.fence.check(path)?;
        }
        let directory = or_current(self.directory().unwrap_or(&self.root).to_owned());
        let as_overlay = |fields: &Node| Overlay {
            fields: fields.clone(),
            directory: directory.clone(),
            is_as_edited: self.source.imported.is_as_edited,
        };
        let mut overlay = self.source.kustomize.as_ref().map(|fields| as_overlay(&fields.node));
        let post_renderers: Vec<_> = self.source.imported.post_renderers.iter().map(as_overlay).collect();
        if let Some(variables) = self.variables_in_values() {
            let mut replacer = Replacer::new(variables, &self.reader.secrets);
            if let Some(overlay) = &mut overlay {
                replacer.in_tree(&mut overlay.fields);
            }
            let at = self.source.node.get("version").and_then(|node| node.position);
            options.helm.version = options.helm.version.map(|version| replacer.in_text(&version, at));
            options.variables = None;
            if let Err(problems) = replacer.finish() {
                return Err([problems, self.values(None).err().unwrap_or_default()].concat());
            }
        }
        let helm = Helm::new(&self.reader, &options);
        // An overlay may fail without the chart's objects, and so not come to read its files.
        let passes_over = self.reader.is_scouting && overlay.iter().chain(&post_renderers).all(Overlay::reads_no_file);
        let input = self.input(|| match passes_over {
            true => self.pass_over_chart(),
            false => self.chart(&options, &helm).map(Input::Chart),
        })?;
        settings::check(self.source, &input)?;
        let Self { source, reader, .. } = self;
        Ok(PreparedSource {
            input,
            options: Cow::Owned(options),
            reader,
            helm,
            overlay,
            post_renderers,
            may_repeat_objects: source.imported.may_repeat_objects,
            common_metadata: &source.imported.common_metadata,
            skip: &source.skip,
            position: source.position(),
        })
    }

    fn input(&self, chart: impl FnOnce() -> Result<Input, Vec<Diagnostic>>) -> Result<Input, Vec<Diagnostic>> {
        let Some(path) = &self.path else { return chart() };
        let kind = detect::kind_of(path);
        if let Some(directory) = &self.source.directory
            && path.is_dir()
        {
            let filter = Filter::new(directory, &self.source.node)?;
            let picks_files = directory.include.is_some() || directory.exclude.is_some();
            match (&self.source.imported.read_as, kind, directory.flux) {
                (Some(ReadAs::Files), ..) => return Ok(Input::Directory(path.clone(), filter.with_hidden())),
                (_, Kind::Kustomization, true) => {}
                (Some(ReadAs::Flux { ignore }), ..) => {
                    let filter = filter.with_hidden().ignoring(Ignored::new(&self.root, ignore, &self.reader));
                    return Ok(Input::FluxDirectory(path.clone(), filter));
                }
                (.., true) => return Ok(Input::FluxDirectory(path.clone(), filter)),
                (_, Kind::Kustomization | Kind::Chart, false) if !picks_files => {}
                (.., false) => return Ok(Input::Directory(path.clone(), filter)),
            }
        }
        if self.source.imported.read_as == Some(ReadAs::Chart) {
            return chart();
        }
        Input::detect(path, chart)
    }

    fn pass_over_chart(&self) -> Result<Input, Vec<Diagnostic>> {
        let given = format!("{:?}", (self.values(None)?, &self.source.set, &self.source.set_string));
        helm::pass_over(self.path.as_deref(), &given, &self.reader)?;
        Ok(Input::PassedOver)
    }

    fn chart(&self, options: &Options, helm: &Helm) -> Result<ChartSource, Vec<Diagnostic>> {
        let with = |values: Node| match &self.path {
            Some(path) => ChartSource::local(path, values, &options.helm, helm),
            None => {
                let name = self.source.chart.as_deref().unwrap_or_default();
                let repo = if name.contains("://") { None } else { self.source.repo.as_deref() };
                ChartSource::remote(name, repo, values, &options.helm, helm)
            }
        };
        let imported = &self.source.imported;
        let mut files = imported.values_files.iter().chain(&imported.strongest_files);
        if !imported.drops_default_values && files.all(|file| file.place != Place::Chart) {
            return Ok(with(self.values(None)?)?);
        }
        let mut chart = with(Node::default())?;
        let unpacked = chart.unpack(helm)?;
        let values = self.values(Some(&unpacked))?;
        if imported.drops_default_values {
            chart.drop_default_values()?;
        }
        Ok(chart.with_values(values))
    }

    /// Returns the source itself, or the directory that holds it.
    fn directory(&self) -> Option<&Path> {
        self.path.as_deref().and_then(|path| if path.is_dir() { Some(path) } else { path.parent() })
    }

    fn variables_in_values(&self) -> Option<&'a Variables> {
        if self.source.vars_in == Some(VarsIn::Values) { self.options.variables.as_ref() } else { None }
    }
}

fn or_current(path: PathBuf) -> PathBuf {
    if path == Path::new("") { ".".into() } else { path }
}
