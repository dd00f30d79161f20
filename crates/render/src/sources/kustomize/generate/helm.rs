//! `helmCharts` and the HelmChartInflationGenerator.
//!
//! kustomize leaves a chart that it pulls in `chartHome`; here it goes to a temporary directory.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use windlass_manifest::yaml::{Dialect, Spelling};
use windlass_manifest::{Diagnostic, Map, Node, Text};

use super::Generated;
use crate::sources::helm::{self, Remote, Template};
use crate::sources::kustomize::fields::{Fields, Rules, Word};
use crate::sources::kustomize::layer::Context;
use crate::sources::kustomize::loader::{clean, located};
use crate::sources::kustomize::resource::Resource;
use crate::sources::kustomize::schema::Shape;
use crate::sources::kustomize::transform::strategic_merge;
use crate::sources::kustomize::{Result, scalar};

pub const PLUGIN: &str = "HelmChartInflationGenerator";
const FIELDS: &str = "name version repo releaseName namespace valuesFile additionalValuesFiles valuesInline \
    valuesMerge includeCRDs skipHooks skipTests apiVersions kubeVersion nameTemplate debug devel";
const OLD_FIELDS: &str = "chartName chartVersion chartRepoUrl chartHome chartRepoName helmBin helmHome values \
    valuesLocal valuesMerge releaseName releaseNamespace extraArgs";
/// The old fields that still have an effect, and their new names.
const RENAMED: [(&str, &str); 7] = [
    ("chartName", "name"),
    ("chartVersion", "version"),
    ("chartRepoUrl", "repo"),
    ("values", "valuesFile"),
    ("valuesLocal", "valuesInline"),
    ("valuesMerge", "valuesMerge"),
    ("releaseName", "releaseName"),
];

pub fn of_kustomization(context: &Context) -> Result<Vec<Generated>> {
    let globals = context.fields.child("helmGlobals", "chartHome configHome")?;
    let mut home = globals.map(|globals| globals.text("chartHome")).transpose()?.unwrap_or_default();
    let mut converted = Vec::new();
    for old in context.fields.children("helmChartInflationGenerator", OLD_FIELDS)? {
        let fields: Map = RENAMED.iter().filter_map(|(from, to)| Some((*to, old.get(from)?.clone()))).collect();
        converted.push(Node { position: old.node.position, ..fields.into() });
        if globals.is_none() && old.get("chartHome").is_some() {
            home = old.text("chartHome")?;
        }
    }
    let entries: Vec<&Node> = context.fields.list("helmCharts")?.iter().chain(&converted).collect();
    let render = |entry| {
        let fields = Fields::new(entry, Rules::Kustomization, FIELDS)?;
        Chart { context, fields }.render(&home, context.namespace)
    };
    let mut generated = Vec::new();
    for of_chart in entries.into_par_iter().map(render).collect::<Vec<_>>() {
        generated.extend(of_chart?);
    }
    Ok(generated)
}

pub fn of_plugin(context: &Context, fields: &Fields) -> Result<Vec<Generated>> {
    Chart { context, fields: *fields }.render(&fields.text("chartHome")?, "")
}

struct Chart<'a> {
    context: &'a Context<'a>,
    fields: Fields<'a>,
}

fn given(text: &Text) -> Option<&str> {
    Some(text.as_str()).filter(|text| !text.is_empty())
}

impl Chart<'_> {
    fn render(&self, home: &str, default_namespace: &str) -> Result<Vec<Generated>> {
        let Context { build, .. } = self.context;
        let fields = &self.fields;
        if !build.options.enable_helm {
            return Err(fields.error("this chart needs Helm, which is off").hint("pass --enable-helm"));
        }
        let name = fields.required("name")?;
        let scratch = helm::scratch()?;
        let (chart, own_values) = self.locate(&name, home, scratch.path())?;
        let release = fields.text("releaseName")?;
        let template = fields.text("nameTemplate")?;
        let namespace = fields.text("namespace")?;
        let kube_version = fields.text("kubeVersion")?;
        let api_versions = fields.words("apiVersions")?;
        let api_versions = match &build.options.helm_api_versions[..] {
            [] => api_versions.iter().map(|word| &**word).collect(),
            flags => flags.iter().map(String::as_str).collect(),
        };
        let template = Template {
            program: build.options.helm_command.as_deref(),
            chart,
            shown_as: Some(&name),
            release: given(&release),
            name_template: given(&template),
            namespace: given(&namespace).or(Some(default_namespace).filter(|it| !it.is_empty())),
            values: self.values(own_values)?,
            kube_version: build.options.helm_kube_version.as_deref().or(given(&kube_version)),
            api_versions,
            include_crds: fields.flag("includeCRDs")?,
            skip_tests: fields.flag("skipTests")?,
            no_hooks: fields.flag("skipHooks")?,
            is_nested: true,
            ..Template::default()
        };
        let documents =
            build.helm.template(&template, Dialect::Kustomize).map_err(|problem| problem.at(name.position))?;
        let generated = |mut resource: Resource| {
            resource.history.is_from_helm = true;
            resource.stringify("annotations");
            Generated { resource, behavior: Word::default() }
        };
        let mut resources = Resource::from_documents(&documents, &build.schemas)?;
        resources.iter_mut().try_for_each(|resource| build.limits.weigh(resource))?;
        Ok(resources.into_iter().map(generated).collect())
    }

    /// The chart, and the name of its file of values if it is a local one.
    fn locate(&self, name: &Word, home: &str, scratch: &Path) -> Result<(PathBuf, Option<Word>)> {
        let Context { build, root, .. } = self.context;
        let fields = &self.fields;
        let repo = fields.text("repo")?;
        let version = fields.text("version")?;
        let mut directory = PathBuf::from(if home.is_empty() { "charts" } else { home });
        if !repo.is_empty() && !version.is_empty() {
            directory.push(format!("{}-{version}", name.text));
        }
        directory.push(&**name);
        let local = clean(&root.real.join(&directory));
        root.fence.check(&local).map_err(|problem| located(problem, name))?;
        if local.is_dir() {
            helm::confine(&local, &root.fence).map_err(|problem| located(problem, name))?;
            let values = directory.join("values.yaml").to_string_lossy().as_ref().into();
            return Ok((local, Some(Word { text: values, position: name.position })));
        }
        if repo.is_empty() {
            return Err(name
                .error(format!("there is no chart in {}", directory.display()))
                .hint("to fetch it, give its `repo`"));
        }
        // This range is what helm's `--devel` stands for.
        let version = given(&version).or(fields.flag("devel")?.then_some(">0.0.0-0"));
        let remote = Remote { chart: name, repo: Some(&repo), version, plain_http: false };
        let archive = build.helm.pull(build.options.helm_command.as_deref(), remote, scratch);
        Ok((archive.map_err(|problem| located(problem, name))?, None))
    }

    fn values(&self, own_values: Option<Word>) -> Result<Node> {
        let Context { build, root, .. } = self.context;
        let fields = &self.fields;
        let read = |name: &Word| {
            let text = build.loader.text(&build.loader.file(root, name)?).map_err(|it| located(it, name))?;
            helm::values::parse(&text, &build.loader.reader)
        };
        let file = Some(fields.word("valuesFile")?).filter(|file| !file.is_empty()).or(own_values);
        let mode = fields.word("valuesMerge")?;
        if !["", "override", "merge", "replace"].contains(&&*mode) {
            return Err(mode.error("`valuesMerge` must be override, merge or replace"));
        }
        let inline = fields.get("valuesInline").filter(|inline| inline.entries_at(&[]).next().is_some());
        let first = match (inline, &file) {
            (None, None) => None,
            (None, Some(file)) => Some(read(file)?),
            (Some(inline), Some(file)) if &*mode != "replace" => Some(self.merged(inline, file, &*mode == "merge")?),
            (Some(inline), _) => Some(inline.clone()),
        };
        let further = fields.words("additionalValuesFiles")?.iter().map(read).collect::<Result<Vec<_>>>()?;
        Ok(helm::values::merged(first.into_iter().chain(further)))
    }

    fn merged(&self, inline: &Node, file: &Word, file_wins: bool) -> Result<Node> {
        let Context { build, root, .. } = self.context;
        let from_file = build.loader.text(&build.loader.file(root, file)?)?.parse(Dialect::Kustomize)?;
        let from_file = from_file.first();
        let (under, over) = if file_wins { (Some(inline), from_file) } else { (from_file, Some(inline)) };
        let under = under.map(|under| unquoted(under).unwrap_or_else(|| under.clone()));
        let merged = strategic_merge::value(build, under, over, &Shape::Unknown);
        Ok(merged
            .map_err(|problem: Diagnostic| problem.note("while merging `valuesInline` with the file of values"))?
            .unwrap_or_default())
    }
}

/// Unlike a patch, a value that overrides a quoted one keeps its own type.
fn unquoted(node: &Node) -> Option<Node> {
    if node.spelling.is(Spelling::QUOTED) {
        return Some(Node::new(node.value.clone(), node.position));
    }
    scalar::map_children(node, |_, child| Ok(unquoted(child))).unwrap_or_default()
}
