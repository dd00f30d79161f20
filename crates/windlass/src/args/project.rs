//! The arguments that say what a command is about: sources and an app's name, or a project.

use std::path::{Path, PathBuf};

use windlass_deploy::{Access, Clusters, Deployer, Inclusion, Overrides, Project};
use windlass_fetch::git;
use windlass_manifest::Diagnostic;
use windlass_render::Kind;

use super::sources::SourceArgs;
use super::{ClusterArgs, PlaceArgs};

#[derive(Clone, clap::Args)]
pub struct ProjectArgs {
    /// The project's file, or its directory [default: ./windlass.yaml]
    #[arg(long, value_name = "PATH", help_heading = "Project")]
    project: Option<PathBuf>,

    /// Only this target of the project
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',', help_heading = "Project")]
    pub targets: Vec<String>,
}

impl ProjectArgs {
    /// The arguments of a command that has no `--target`.
    pub fn of_file(project: Option<PathBuf>) -> Self {
        Self { project, targets: Vec::new() }
    }

    /// Reads the includes of a project for a command that applies none of their apps.
    pub async fn look_into(&self, project: &mut Project, clusters: &Clusters) -> Result<(), Vec<Diagnostic>> {
        self.include(project, clusters, Access::Concealed).await
    }

    pub async fn include(
        &self,
        project: &mut Project,
        clusters: &Clusters,
        access: Access,
    ) -> Result<(), Vec<Diagnostic>> {
        let inclusion = Inclusion { targets: self.targets.clone(), ..Inclusion::new(clusters, access) };
        project.include(inclusion).await.map(drop)
    }

    /// The project's file, if there is one.
    pub fn file(&self, path: Option<&Path>) -> Option<PathBuf> {
        match self.project.as_deref().or(path) {
            Some(file) if !file.is_dir() => Some(file.to_owned()),
            directory => Project::find(directory.unwrap_or(Path::new(""))),
        }
    }

    pub fn is_given(&self) -> bool {
        self.project.is_some() || !self.targets.is_empty()
    }

    /// Reads the project that `--project` or `path` names, or else that of the current directory.
    ///
    /// The result is `None` if nothing asks for a project, and the current directory has none.
    pub async fn open(&self, path: Option<&Path>) -> Result<Option<Project>, Vec<Diagnostic>> {
        let path = self.project.as_deref().or(path);
        match self.file(path) {
            Some(file) => Project::read(&file, &file, &git::place_of(&file).await).map(Some),
            None if self.is_given() => {
                let place = path.map_or("the current directory".into(), Path::to_string_lossy);
                let hint = "name the project's file with --project, or write one with `windlass init`";
                Err(Diagnostic::error(format!("there is no windlass.yaml in {place}")).hint(hint).into())
            }
            None => Ok(None),
        }
    }
}

/// Sources and an app's name, or a project.
#[derive(clap::Args)]
pub struct SubjectArgs {
    /// The app's name, which is never guessed: a wrong one could prune another app. In a project, only this app
    #[arg(long = "app", value_name = "NAME", value_delimiter = ',')]
    apps: Vec<String>,

    #[command(flatten)]
    pub sources: SourceArgs,

    #[command(flatten)]
    project: ProjectArgs,
}

impl SubjectArgs {
    /// Whether the command is about a project, which is so unless a PATH names something else.
    pub fn is_project(&self) -> bool {
        !self.sources.has_paths() || self.project_path().is_some()
    }

    fn project_path(&self) -> Option<&Path> {
        // With --app, a kustomization or a chart that has a project beside it is still a source.
        let is_source = |path: &Path| !self.apps.is_empty() && windlass_render::kind_of(path) != Kind::Plain;
        let holds_one = |path: &Path| path.is_dir() && !is_source(path) && Project::find(path).is_some();
        self.sources.only_path().filter(|path| Project::is_file_name(path) || holds_one(path))
    }

    /// The project that the arguments describe. A PATH is a project of one app.
    pub async fn project(&self, clusters: &Clusters, access: Access) -> Result<Project, Vec<Diagnostic>> {
        if self.is_project() {
            return self.project_from_file(clusters, access).await;
        }
        let Some(name) = self.app()? else {
            let hint = "pass --app NAME; a guessed name could prune another app";
            return Err(Diagnostic::error("the app has no name").hint(hint).into());
        };
        Ok(Project::of_sources(name, self.sources.sources(), self.sources.options()?))
    }

    async fn project_from_file(&self, clusters: &Clusters, access: Access) -> Result<Project, Vec<Diagnostic>> {
        let mut project = self.project.open(self.project_path()).await?.ok_or_else(|| {
            Diagnostic::error("there is nothing to render: no PATH is given, and there is no windlass.yaml here")
                .hint("name a file or a directory, or write a project with `windlass init`")
        })?;
        if self.sources.has_source_flags() {
            let problem = Diagnostic::error("flags for kustomize, Helm and jsonnet do not apply to a project");
            return Err(problem.hint("write them under the app's `source`").into());
        }
        project.include(self.inclusion(clusters, access)).await?;
        project.narrow(&self.apps, &self.project.targets)?;
        Ok(project)
    }

    /// How the flags want a project's includes to be read.
    pub fn inclusion(&self, clusters: &Clusters, access: Access) -> Inclusion {
        let targets = self.project.targets.clone();
        Inclusion { vars: self.sources.variables(), targets, ..Inclusion::new(clusters, access) }
    }

    /// A deployer of the deployed app that the one PATH, or `--app`, names.
    pub async fn deployed_app(&self, cluster: &ClusterArgs) -> Result<Deployer, Vec<Diagnostic>> {
        let path = self.sources.only_path().and_then(Path::to_str);
        let name = match (path, &self.apps[..]) {
            (Some(name), []) if !self.sources.has_source_flags() => name,
            (None, [name]) if !self.sources.has_paths() && !self.sources.has_source_flags() => name,
            _ => {
                let problem = Diagnostic::error("--revision is about one deployed app, and reads no sources");
                return Err(problem.hint("give the app's name in place of PATH").into());
            }
        };
        PlaceArgs { project: self.project.clone(), cluster: cluster.clone() }.deployer(name).await
    }

    /// Whether `--app` leaves out some of a project.
    pub fn names_apps(&self) -> bool {
        !self.apps.is_empty()
    }

    /// What the flags say on top of a project's file.
    pub fn overrides(&self) -> Overrides {
        Overrides {
            vars: self.sources.variables(),
            images: self.sources.images(),
            storage: self.sources.storage().into(),
            ..Overrides::default()
        }
    }

    /// The name of the app whose sources a PATH names, if one is given.
    pub fn app(&self) -> Result<Option<&str>, Diagnostic> {
        match &self.apps[..] {
            _ if self.project.is_given() => {
                Err(Diagnostic::error("--project and --target are for a project, not a PATH")
                    .hint("leave out either them or the PATH"))
            }
            [] | [_] => Ok(self.apps.first().map(String::as_str)),
            _ => Err(Diagnostic::error("a PATH is one app, and --app is given more than once")
                .hint("deploy several apps with a windlass.yaml")),
        }
    }
}
