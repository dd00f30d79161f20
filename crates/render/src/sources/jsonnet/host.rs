//! Answers the interpreter's questions: it reads imports within the fence and through SOPS, and builds what Tanka's
//! `helmTemplate` and `kustomizeBuild` ask for.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, Node};

use super::project::Project;
use super::protocol::{Answer, Argument, Code, Form, Import, Question, Task};
use super::secret_inputs::Inputs;
use super::tanka_names;
use crate::io::{alias, fence, files};
use crate::options::{JsonnetArgument, Options};
use crate::reader::Reader;
use crate::sources::helm::{self, Helm, Template};
use crate::sources::kustomize;

pub(super) struct Host<'a> {
    project: &'a Project,
    options: &'a Options,
    reader: &'a Reader,
    helm: &'a Helm,
    pub inputs: Inputs<'a>,
    /// The files of jsonnet that have been sent, in the order of their numbers.
    sent: Vec<PathBuf>,
    /// Their numbers by their real paths, so that each file is evaluated once.
    numbers: HashMap<PathBuf, usize>,
}

impl<'a> Host<'a> {
    pub fn new(
        project: &'a Project,
        options: &'a Options,
        reader: &'a Reader,
        helm: &'a Helm,
        inputs: Inputs<'a>,
    ) -> Self {
        Self { project, options, reader, helm, inputs, sent: Vec::new(), numbers: HashMap::new() }
    }

    pub fn task(&mut self) -> Result<Task, Diagnostic> {
        let Self { project, options, .. } = *self;
        Ok(Task {
            entry: self.read_code(&project.entry)?,
            external: self.arguments(&options.jsonnet.external),
            top_level: self.arguments(&options.jsonnet.top_level),
            environment: project.environment.clone(),
        })
    }

    pub fn answer(&mut self, question: Question) -> Result<Answer, Diagnostic> {
        let is_real = !self.inputs.is_disguised();
        Ok(match question {
            Question::Import(import) => {
                let file = self.find(&import)?;
                match import.form {
                    Form::Code => Answer::Code(self.read_code(&file)?),
                    Form::Text => Answer::Text(
                        files::decode(self.read_bytes(&file)?).map_err(|problem| problem.at(files::whole(&file)))?,
                    ),
                    Form::Bytes => Answer::Bytes(self.read_bytes(&file)?),
                }
            }
            Question::HelmTemplate { release, chart, options } => {
                let built = is_real.then(|| self.helm_template(&release, &chart, &options)).transpose()?;
                Answer::Objects(self.inputs.built(&options, built)?)
            }
            Question::KustomizeBuild { path, options } => {
                let built = is_real.then(|| self.kustomize_build(&path, &options)).transpose()?;
                Answer::Objects(self.inputs.built(&options, built)?)
            }
        })
    }

    fn arguments(&mut self, given: &BTreeMap<String, JsonnetArgument>) -> BTreeMap<String, Argument> {
        let mut argument = |name: &str, given: &JsonnetArgument| match given {
            JsonnetArgument::Text(text) => Argument::Text(self.inputs.argument(text)),
            JsonnetArgument::Code(code) => {
                Argument::Code(self.number(Path::new(&format!("<argument {}>", name.replace('/', "_"))), code.clone()))
            }
        };
        given.iter().map(|(name, given)| (name.clone(), argument(name, given))).collect()
    }

    fn read_code(&mut self, path: &Path) -> Result<Code, Diagnostic> {
        let real = path.canonicalize().map_err(|why| files::unreadable(path, why))?;
        if let Some(&id) = self.numbers.get(&real) {
            return Ok(describe(id, path, String::new()));
        }
        let file = self.reader.text(path)?;
        let text = if file.was_encrypted() { self.inputs.decrypted(file.text) } else { file.text };
        let code = self.number(path, text.replace("\r\n", "\n").replace('\r', "\n"));
        self.numbers.insert(real, code.id);
        Ok(code)
    }

    fn read_bytes(&mut self, path: &Path) -> Result<Vec<u8>, Diagnostic> {
        Ok(match String::from_utf8(self.reader.bytes(path)?) {
            Ok(text) if self.reader.secrets.contains(&text) => self.inputs.decrypted(text).into(),
            Ok(text) => text.into(),
            Err(other) => other.into_bytes(),
        })
    }

    fn number(&mut self, path: &Path, text: String) -> Code {
        self.sent.push(path.to_owned());
        describe(self.sent.len() - 1, path, text)
    }

    fn find(&self, Import { from, path, .. }: &Import) -> Result<PathBuf, Diagnostic> {
        let beside = from.and_then(|id| self.sent.get(id)?.parent());
        let directories = || beside.into_iter().chain(self.project.search.iter().map(PathBuf::as_path));
        let candidates = || directories().map(|directory| directory.join(path));
        let fence = &self.reader.fence;
        candidates().find(|file| fence.admits(file) && file.is_file()).ok_or_else(|| {
            if !candidates().all(|file| fence.admits(&file)) {
                return fence::outside(path);
            }
            let shown = |it: &Path| if it == Path::new("") { ".".into() } else { alias::shown(it).into_owned() };
            Diagnostic::error(format!("cannot find the import `{path}`"))
                .note(format!("searched {}", directories().map(shown).collect::<Vec<_>>().join(", ")))
                .hint("add its directory with -J, or run `jb install` to fill `vendor`")
        })
    }

    fn helm_template(&self, release: &str, chart: &str, options: &Node) -> Result<Node, Diagnostic> {
        let text = |field| options.str_at(&[field]).filter(|text| !text.is_empty());
        let flag = |field| options.get(field).and_then(Node::as_bool);
        let chart = self.beside_caller(chart, options)?;
        helm::confine(&chart, &self.reader.fence)?;
        let defaults = &self.options.helm;
        let api_versions = options.items_at(&["apiVersions"]).iter().filter_map(Node::as_str);
        let template = Template {
            chart,
            release: Some(release),
            namespace: text("namespace"),
            values: options.get("values").cloned().unwrap_or_default(),
            kube_version: text("kubeVersion").or(defaults.kube_version.as_deref()),
            api_versions: api_versions.chain(defaults.api_versions.iter().map(String::as_str)).collect(),
            include_crds: flag("includeCrds").or(flag("includeCRDs")).unwrap_or(true),
            skip_tests: flag("skipTests").unwrap_or(false),
            no_hooks: flag("noHooks").unwrap_or(false),
            is_nested: true,
            ..Template::default()
        };
        tanka_names::keyed(self.helm.template(&template, Dialect::Kubectl)?, text("nameFormat"), self.helm)
    }

    fn kustomize_build(&self, path: &str, options: &Node) -> Result<Node, Diagnostic> {
        let builder = kustomize::Builder::new(&self.options.kustomize, self.reader, self.helm);
        let built = builder.build(&self.beside_caller(path, options)?, None)?;
        let objects = built.objects.into_iter().map(|object| object.0).collect();
        tanka_names::keyed(objects, options.str_at(&["nameFormat"]), self.helm)
    }

    fn beside_caller(&self, path: &str, options: &Node) -> Result<PathBuf, Diagnostic> {
        let Some(caller) = options.str_at(&["calledFrom"]).filter(|caller| !caller.is_empty()) else {
            return Err(Diagnostic::error("the option calledFrom is missing").hint("set it to std.thisFile"));
        };
        let path = Path::new(caller).with_file_name("").join(path.trim_start_matches("./").trim_start_matches('/'));
        self.reader.fence.check(&path)?;
        path.metadata().map_err(|why| files::unreadable(&path, why))?;
        Ok(path)
    }
}

fn describe(id: usize, path: &Path, text: String) -> Code {
    Code { id, name: alias::shown(path).into_owned(), path: path.to_string_lossy().into_owned(), text }
}
