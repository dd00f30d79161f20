//! Drives the interpreter, and answers its calls for imports and native functions.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rsjsonnet_lang::arena::Arena;
use rsjsonnet_lang::interner::InternedStr;
use rsjsonnet_lang::program::{Callbacks, EvalStackTraceItem, ImportError, NativeError, Program, Thunk, Value};
use rsjsonnet_lang::span::SpanId;
use windlass_manifest::{Diagnostic, Map, Node};

use super::errors::{self, Sources};
use super::natives::{self, Natives};
use super::project::Project;
use super::{rewrite, values};
use crate::io::{alias, fence, files};
use crate::options::{JsonnetArgument, Options};
use crate::reader::Reader;
use crate::sources::helm::Helm;

/// The interpreter keeps its frames on the heap, and counts several for each call.
const MAX_FRAMES: usize = 200_000;

/// The program's value, and what it traced.
pub(super) fn evaluate(
    project: &Project,
    options: &Options,
    reader: &Reader,
    helm: &Helm,
) -> Result<(Node, Vec<Diagnostic>), Diagnostic> {
    let arena = Arena::new();
    let mut program = Program::new(&arena);
    program.set_max_stack(MAX_FRAMES);
    natives::register(&mut program);
    let mut host = Host {
        project,
        reader,
        natives: Natives::new(options, reader, helm),
        sources: Sources::default(),
        loaded: HashMap::new(),
        failure: None,
        traces: Vec::new(),
    };
    let position = files::whole(&project.entry);
    let value = host.run(&mut program, options);
    let node = value.and_then(|value| values::to_node(&value, Some(position)));
    let node = node.map_err(|problem| Diagnostic { position: problem.position.or(Some(position)), ..problem })?;
    Ok((node, host.traces))
}

struct Host<'a, 'p> {
    project: &'a Project,
    reader: &'a Reader,
    natives: Natives<'a>,
    sources: Sources,
    /// By real path, so that each file is evaluated once.
    loaded: HashMap<PathBuf, Thunk<'p>>,
    /// Why a callback failed: the interpreter's own error cannot carry it.
    failure: Option<Diagnostic>,
    traces: Vec<Diagnostic>,
}

impl<'p> Host<'_, 'p> {
    fn run(&mut self, program: &mut Program<'p>, options: &Options) -> Result<Value<'p>, Diagnostic> {
        let external = &options.jsonnet.external;
        let top_level = &options.jsonnet.top_level;
        for (name, argument) in external {
            let thunk = self.argument(program, name, argument)?;
            program.add_ext_var(program.intern_str(name), &thunk);
        }
        let tanka_variable = "tanka.dev/environment";
        if let Some(environment) = &self.project.environment
            && !external.contains_key(tanka_variable)
        {
            let thunk = values::to_thunk(environment, program);
            program.add_ext_var(program.intern_str(tanka_variable), &thunk);
        }
        let arguments =
            top_level.iter().map(|(name, it)| Ok((program.intern_str(name), self.argument(program, name, it)?)));
        let arguments = arguments.collect::<Result<Vec<_>, Diagnostic>>()?;
        let entry = self.load_file(program, &self.project.entry)?;
        let value = program.eval_value(&entry, self).and_then(|value| match value.is_function() {
            true => program.eval_call(&entry, &[], &arguments, self),
            false => Ok(value),
        });
        value.map_err(|error| errors::of_evaluation(&error, self.failure.take(), &self.sources, program))
    }

    fn argument(
        &mut self,
        program: &mut Program<'p>,
        name: &str,
        it: &JsonnetArgument,
    ) -> Result<Thunk<'p>, Diagnostic> {
        match it {
            JsonnetArgument::Text(text) => Ok(program.value_to_thunk(&Value::string(text))),
            JsonnetArgument::Code(code) => {
                self.load(program, Path::new(&format!("<argument {}>", name.replace('/', "_"))), code)
            }
        }
    }

    fn load_file(&mut self, program: &mut Program<'p>, path: &Path) -> Result<Thunk<'p>, Diagnostic> {
        let real = path.canonicalize().map_err(|why| files::unreadable(path, why))?;
        if let Some(thunk) = self.loaded.get(&real) {
            return Ok(thunk.clone());
        }
        let text = self.reader.text(path)?.text;
        let thunk = self.load(program, path, &text.replace("\r\n", "\n").replace('\r', "\n"))?;
        self.loaded.insert(real, thunk.clone());
        Ok(thunk)
    }

    fn load(&mut self, program: &mut Program<'p>, path: &Path, text: &str) -> Result<Thunk<'p>, Diagnostic> {
        let text = rewrite::rewrite(text, files::name(path))?;
        let (context, _) = program.span_manager_mut().insert_source_context(text.len());
        let loaded = program.load_source(context, text.as_bytes(), true, &path.to_string_lossy());
        self.sources.add(context, path, &text);
        loaded.map_err(|error| errors::of_loading(&error, |span| self.sources.position(span, program)))
    }

    fn load_import(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Thunk<'p>, Diagnostic> {
        if path == rewrite::AMENDMENTS_NAME {
            return self.load_amendments(program);
        }
        match &self.project.environment {
            Some(environment) if path == "tk" => {
                Ok(values::to_thunk(&Map::from_iter([("env", environment.clone())]).into(), program))
            }
            _ => self.load_file(program, &self.find(program, from, path)?),
        }
    }

    fn load_amendments(&mut self, program: &mut Program<'p>) -> Result<Thunk<'p>, Diagnostic> {
        let name = rewrite::AMENDMENTS_NAME;
        if let Some(thunk) = self.loaded.get(Path::new(name)) {
            return Ok(thunk.clone());
        }
        let (context, _) = program.span_manager_mut().insert_source_context(rewrite::AMENDMENTS.len());
        let loaded = program.load_source(context, rewrite::AMENDMENTS.as_bytes(), true, name);
        let thunk = loaded.map_err(|error| errors::of_loading(&error, |_| None))?;
        self.loaded.insert(name.into(), thunk.clone());
        Ok(thunk)
    }

    fn find(&self, program: &Program<'p>, from: SpanId, path: &str) -> Result<PathBuf, Diagnostic> {
        let beside = self.sources.path(from, program).and_then(Path::parent);
        let directories = || beside.into_iter().chain(self.project.search.iter().map(PathBuf::as_path));
        let candidates = || directories().map(|directory| directory.join(path));
        let fence = &self.reader.fence;
        candidates().find(|file| file.is_file() && fence.admits(file)).ok_or_else(|| {
            if !candidates().all(|file| fence.admits(&file)) {
                return fence::outside(path);
            }
            let shown = |it: &Path| if it == Path::new("") { ".".into() } else { alias::shown(it).into_owned() };
            Diagnostic::error(format!("cannot find the import `{path}`"))
                .note(format!("searched {}", directories().map(shown).collect::<Vec<_>>().join(", ")))
                .hint("add its directory with -J, or run `jb install` to fill `vendor`")
        })
    }

    fn keep_failure<T, E>(&mut self, result: Result<T, Diagnostic>, error: E) -> Result<T, E> {
        result.map_err(|problem| {
            self.failure = Some(problem);
            error
        })
    }
}

impl<'p> Callbacks<'p> for Host<'_, 'p> {
    fn import(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Thunk<'p>, ImportError> {
        let loaded = self.load_import(program, from, path);
        self.keep_failure(loaded, ImportError)
    }

    fn import_str(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<String, ImportError> {
        self.keep_failure(
            self.find(program, from, path).and_then(|file| {
                files::decode(self.reader.bytes(&file)?).map_err(|problem| problem.at(files::whole(&file)))
            }),
            ImportError,
        )
    }

    fn import_bin(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Vec<u8>, ImportError> {
        self.keep_failure(self.find(program, from, path).and_then(|file| self.reader.bytes(&file)), ImportError)
    }

    fn trace(&mut self, program: &mut Program<'p>, message: &str, stack: &[EvalStackTraceItem]) {
        let position = errors::frames(stack, &self.sources, program).next().map(|(position, _)| position);
        self.traces.push(Diagnostic::warning(format!("std.trace: {message}")).at(position));
    }

    fn native_call(
        &mut self,
        program: &mut Program<'p>,
        name: InternedStr<'p>,
        args: &[Value<'p>],
    ) -> Result<Value<'p>, NativeError> {
        let result = self.natives.call(program, name.value(), args);
        self.keep_failure(result, NativeError)
    }
}
