//! Renders one source with the module for its kind, and then transforms its objects.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use windlass_formats::Written;
use windlass_formats::project::{Mark, Selector};
use windlass_manifest::{Diagnostic, Object, Position};

use crate::io::reads::Look;
use crate::options::Options;
use crate::reader::Reader;
use crate::sources::detect::{self, Kind};
use crate::sources::helm::{self, ChartSource, Helm};
use crate::sources::jsonnet;
use crate::sources::kustomize::{self, Overlay};
use crate::sources::plain::{self, Filter};
use crate::transforms::variables::{Replacer, Variables};
use crate::{Rendered, Source, all, duplicates, objects};

/// A source whose kind and settings are known, and that can be rendered any number of times.
pub(crate) struct PreparedSource<'a> {
    pub input: Input,
    pub options: Cow<'a, Options>,
    pub reader: Reader,
    pub helm: Helm,
    /// The fields of a kustomization that a project applies on top of the source.
    pub overlay: Option<Overlay>,
    /// Further ones, each of which is applied to the result of those before.
    pub post_renderers: Vec<Overlay>,
    pub common_metadata: &'a [Mark],
    pub may_repeat_objects: bool,
    /// The objects to leave out.
    pub skip: &'a [Written<Selector>],
    /// Where a project names the source.
    pub position: Option<Position>,
}

/// What a source reads, and how.
pub(crate) enum Input {
    Stdin,
    Plain(PathBuf),
    /// A directory, read as Argo CD reads it.
    Directory(PathBuf, Filter),
    /// A directory without a kustomization, read as Flux reads it.
    FluxDirectory(PathBuf, Filter),
    Kustomization(PathBuf),
    Jsonnet(PathBuf),
    Chart(ChartSource),
    /// A chart that a scouting render does without.
    PassedOver,
}

impl Input {
    /// Chooses the input by the kind of `path`. `chart` is called only if that is a chart.
    pub fn detect(path: &Path, chart: impl FnOnce() -> Result<Self, Vec<Diagnostic>>) -> Result<Self, Vec<Diagnostic>> {
        Ok(match detect::kind_of(path) {
            Kind::Plain => Self::Plain(path.into()),
            Kind::Kustomization => Self::Kustomization(path.into()),
            Kind::Jsonnet => Self::Jsonnet(path.into()),
            Kind::Chart => chart()?,
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Stdin | Self::Plain(_) | Self::Directory(..) => Kind::Plain,
            Self::Kustomization(_) | Self::FluxDirectory(..) => Kind::Kustomization,
            Self::Jsonnet(_) => Kind::Jsonnet,
            Self::Chart(_) | Self::PassedOver => Kind::Chart,
        }
    }
}

impl<'a> PreparedSource<'a> {
    /// Prepares a source of the command line. A remote chart is fetched now.
    pub fn new(source: &Source, options: &'a Options, reader: &Reader) -> Result<Self, Vec<Diagnostic>> {
        let helm = Helm::new(reader, options);
        let values = || helm::values::read_all(&options.helm, reader);
        let pass_over = |chart| {
            helm::pass_over(chart, &values()?.to_json(), reader)?;
            Ok::<_, Vec<Diagnostic>>(Input::PassedOver)
        };
        if reader.is_scouting && (*source == Source::Stdin || options.helm.reads_of_stdin() > 0) {
            return Err(Diagnostic::error("standard input can be read only once").into());
        }
        let input = match source {
            Source::Stdin => Input::Stdin,
            Source::Kustomization(path) => Input::Kustomization(path.clone()),
            Source::Path(path) if reader.is_scouting && helm::is_remote(path, &options.helm) => pass_over(None)?,
            Source::Path(path) if helm::is_remote(path, &options.helm) => {
                let name = path.to_string_lossy();
                // Several sources share --repo, which is for those that have a bare name.
                let repo = if name.contains('/') { None } else { options.helm.repo.as_deref() };
                Input::Chart(ChartSource::remote(&name, repo, values()?, &options.helm, &helm)?)
            }
            Source::Path(path) => {
                reader.fence.note(Look::Kind, path);
                Input::detect(path, || match reader.is_scouting {
                    true => pass_over(Some(path)),
                    false => Ok(Input::Chart(ChartSource::local(path, values()?, &options.helm, &helm)?)),
                })?
            }
        };
        let options = Cow::Borrowed(options);
        let reader = reader.clone();
        Ok(Self {
            input,
            options,
            reader,
            helm,
            overlay: None,
            post_renderers: Vec::new(),
            common_metadata: &[],
            may_repeat_objects: false,
            skip: &[],
            position: None,
        })
    }

    pub fn render(&self) -> Result<Rendered, Vec<Diagnostic>> {
        let locate = |diagnostics| with_default_position(diagnostics, self.position);
        let Rendered { mut objects, mut warnings, .. } = self.build().map_err(locate)?;
        self.transform(&mut objects).map_err(locate)?;
        warnings.extend(self.helm.take_warnings());
        Ok(Rendered { objects, warnings: locate(warnings), ..Rendered::default() })
    }

    /// Runs the module for the source's kind, and applies the overlays.
    pub(super) fn build(&self) -> Result<Rendered, Vec<Diagnostic>> {
        let Self { options, reader, helm, .. } = self;
        let builder = kustomize::Builder::new(&options.kustomize, reader, helm);
        let mut rendered = match &self.input {
            Input::Stdin => plain::render_stdin(reader)?,
            Input::Plain(path) => plain::render(path, reader)?,
            Input::Directory(path, filter) => {
                plain::render_directory(path, filter, reader, |file| jsonnet::render(file, options, reader, helm))?
            }
            Input::Jsonnet(path) => jsonnet::render(path, options, reader, helm)?,
            Input::Chart(chart) => chart.render(options, helm)?,
            Input::PassedOver => return Ok(Rendered::default()),
            Input::Kustomization(path) => return Ok(builder.build(path, self.overlay.as_ref())?),
            Input::FluxDirectory(path, filter) => {
                let (resources, warnings) = plain::list_for_flux(path, filter, &reader.fence)?;
                let built = builder.build_listed(path, &resources, self.overlay.as_ref())?;
                return Ok(Rendered { warnings: [warnings, built.warnings].concat(), ..built });
            }
        };
        for overlay in self.overlay.iter().chain(&self.post_renderers) {
            if rendered.objects.is_empty() && options.search.is_some() {
                break;
            }
            let built = builder.build_upon(duplicates::deduplicate(rendered.objects)?, overlay)?;
            rendered = Rendered { warnings: [rendered.warnings, built.warnings].concat(), ..built };
        }
        Ok(rendered)
    }

    /// Leaves out the skipped objects, decrypts the files in Secrets, replaces variables, and adds the common metadata.
    fn transform(&self, objects: &mut Vec<Object>) -> Result<(), Vec<Diagnostic>> {
        // What is skipped needs neither a key nor its variables.
        objects.retain(|object| !self.skips(object));
        all(objects.iter_mut().map(|object| Ok(self.reader.sops.open_embedded(object)?)))?;
        if let Some(variables) = &self.options.variables {
            self.replace_variables(objects, variables)?;
            // A name may be known only once its variables are replaced.
            objects.retain(|object| !self.skips(object));
        }
        for Mark { field, key, value } in self.common_metadata {
            objects.iter_mut().for_each(|object| object.set_at(&["metadata", field, key], value.as_str()));
        }
        Ok(())
    }

    fn replace_variables(&self, objects: &mut [Object], variables: &Variables) -> Result<(), Vec<Diagnostic>> {
        let mut replacer = Replacer::new(variables, &self.reader.secrets);
        let mut changed = Vec::new();
        for object in objects {
            if replacer.in_object(object) {
                changed.push(&*object);
            }
        }
        replacer.finish()?;
        all(changed.into_iter().map(|object| Ok(objects::check(object)?)))?;
        Ok(())
    }

    fn skips(&self, object: &Object) -> bool {
        self.skip.iter().any(|selector| {
            selector.matches(&object.id()) || selector.matches(&duplicates::id_at(&self.options.destination, object))
        })
    }
}

/// Gives `position` to each diagnostic that has none.
pub(crate) fn with_default_position(mut diagnostics: Vec<Diagnostic>, position: Option<Position>) -> Vec<Diagnostic> {
    for diagnostic in &mut diagnostics {
        diagnostic.position = diagnostic.position.or(position);
    }
    diagnostics
}
