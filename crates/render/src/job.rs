//! The rendering of one source, by the module for its kind.

use std::path::Path;

use windlass_manifest::Diagnostic;

use crate::detect::{self, Kind};
use crate::helm::{self, ChartSource, Helm};
use crate::{Options, Rendered, Source, kustomize, objects, plain};

pub(crate) struct Job<'a> {
    input: Input<'a>,
    pub helm: Helm,
}

enum Input<'a> {
    Stdin,
    Plain(&'a Path),
    Kustomization(&'a Path),
    Jsonnet(&'a Path),
    Chart(ChartSource),
}

impl<'a> Job<'a> {
    pub fn prepare(source: &'a Source, options: &Options) -> Result<Self, Vec<Diagnostic>> {
        let helm = Helm::default();
        let chart = |path, is_remote| ChartSource::fetch(path, is_remote, &options.helm, &helm).map(Input::Chart);
        let input = match source {
            Source::Stdin => Input::Stdin,
            Source::Kustomization(path) => Input::Kustomization(path),
            Source::Path(path) if helm::is_remote(path, &options.helm) => chart(path, true)?,
            Source::Path(path) => match detect::kind_of(path) {
                Kind::Plain => Input::Plain(path),
                Kind::Kustomization => Input::Kustomization(path),
                Kind::Jsonnet => Input::Jsonnet(path),
                Kind::Chart => chart(path, false)?,
            },
        };
        Ok(Self { input, helm })
    }

    pub fn kind(&self) -> Kind {
        match self.input {
            Input::Stdin | Input::Plain(_) => Kind::Plain,
            Input::Kustomization(_) => Kind::Kustomization,
            Input::Jsonnet(_) => Kind::Jsonnet,
            Input::Chart(_) => Kind::Chart,
        }
    }

    pub fn render(&self, options: &Options) -> Result<Rendered, Vec<Diagnostic>> {
        let mut rendered = match &self.input {
            Input::Stdin => plain::render_stdin(),
            Input::Plain(path) => plain::render(path),
            Input::Chart(chart) => chart.render(options, &self.helm),
            Input::Jsonnet(path) => crate::jsonnet::render(path, options, &self.helm),

            Input::Kustomization(path) => {
                let built = kustomize::build_with(path, &options.kustomize, &self.helm)?;
                built.objects.iter().try_for_each(objects::refuse_encrypted)?;
                Ok(built)
            }
        }?;
        rendered.warnings.extend(self.helm.take_warnings());
        Ok(rendered)
    }
}
