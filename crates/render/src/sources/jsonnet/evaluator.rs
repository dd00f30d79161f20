//! Drives the interpreter, and takes its calls for imports and native functions. It does no I/O, but asks its host.

use std::collections::{BTreeMap, HashMap};
use std::thread;

use rsjsonnet_lang::arena::Arena;
use rsjsonnet_lang::interner::InternedStr;
use rsjsonnet_lang::program::{Callbacks, EvalStackTraceItem, ImportError, NativeError, Program, Thunk, Value};
use rsjsonnet_lang::span::SpanId;
use windlass_manifest::{Diagnostic, FileName, Map, Node};

use super::errors::{self, Sources};
use super::natives::{self, Natives};
use super::protocol::{Answer, Argument, Ask, Code, Form, Import, Question, Task, misunderstood};
use super::{rewrite, values};

/// The size of the interpreter's stack. Reading a program recurses, to the depth that [`super::nesting`] allows.
/// Only the pages that are used cost memory.
const STACK_BYTES: usize = 256 << 20;
/// The interpreter keeps its frames on the heap, and counts several for each call.
const MAX_FRAMES: usize = 200_000;

/// The program's value, without positions, and what it traced.
pub(super) type Outcome = Result<(Node, Vec<Diagnostic>), Diagnostic>;

/// Evaluates on a thread that has a large enough stack.
pub(super) fn evaluate(task: &Task, mut ask: impl FnMut(Question) -> Result<Answer, Diagnostic> + Send) -> Outcome {
    let failed = |why: &str| Diagnostic::error(format!("cannot evaluate jsonnet: {why}"));
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let worker = builder
            .spawn_scoped(scope, || evaluate_here(task, &mut ask))
            .map_err(|why| failed(&why.to_string()).caused_by(why))?;
        worker.join().map_err(|_| failed("the interpreter failed"))?
    })
}

fn evaluate_here(task: &Task, ask: Ask<'_>) -> Outcome {
    let arena = Arena::new();
    let mut program = Program::new(&arena);
    program.set_max_stack(MAX_FRAMES);
    natives::register(&mut program);
    let mut evaluator = Evaluator {
        task,
        ask,
        natives: Natives::default(),
        sources: Sources::default(),
        imports: HashMap::new(),
        loaded: HashMap::new(),
        amendments: None,
        failure: None,
        traces: Vec::new(),
    };
    let value = evaluator.run(&mut program)?;
    Ok((values::to_node(&value)?, evaluator.traces))
}

struct Evaluator<'a, 'p> {
    task: &'a Task,
    ask: Ask<'a>,
    natives: Natives,
    sources: Sources,
    /// An import in a function is evaluated at each call, and the host is asked only once.
    imports: HashMap<Import, Answer>,
    /// By the number of the file.
    loaded: HashMap<usize, Thunk<'p>>,
    amendments: Option<Thunk<'p>>,
    /// Why a callback failed: the interpreter's own error cannot carry it.
    failure: Option<Diagnostic>,
    traces: Vec<Diagnostic>,
}

impl<'p> Evaluator<'_, 'p> {
    fn run(&mut self, program: &mut Program<'p>) -> Result<Value<'p>, Diagnostic> {
        let Task { entry, external, top_level, environment } = self.task;
        for (name, thunk) in self.arguments(program, external)? {
            program.add_ext_var(name, &thunk);
        }
        let tanka_variable = "tanka.dev/environment";
        if let Some(environment) = environment
            && !external.contains_key(tanka_variable)
        {
            let thunk = values::to_thunk(environment, program);
            program.add_ext_var(program.intern_str(tanka_variable), &thunk);
        }
        let arguments = self.arguments(program, top_level)?;
        let entry = self.load(program, entry)?;
        let value = program.eval_value(&entry, self).and_then(|value| match value.is_function() {
            true => program.eval_call(&entry, &[], &arguments, self),
            false => Ok(value),
        });
        value.map_err(|error| errors::of_evaluation(&error, self.failure.take(), &self.sources, program))
    }

    fn arguments(
        &mut self,
        program: &mut Program<'p>,
        given: &BTreeMap<String, Argument>,
    ) -> Result<Vec<(InternedStr<'p>, Thunk<'p>)>, Diagnostic> {
        let mut arguments = Vec::new();
        for (name, argument) in given {
            let thunk = match argument {
                Argument::Text(text) => program.value_to_thunk(&Value::string(text)),
                Argument::Code(code) => self.load(program, code)?,
            };
            arguments.push((program.intern_str(name), thunk));
        }
        Ok(arguments)
    }

    fn load(&mut self, program: &mut Program<'p>, code: &Code) -> Result<Thunk<'p>, Diagnostic> {
        if let Some(thunk) = self.loaded.get(&code.id) {
            return Ok(thunk.clone());
        }
        let name = FileName::new(&code.name);
        let text = rewrite::rewrite(&code.text, name)?;
        let (context, _) = program.span_manager_mut().insert_source_context(text.len());
        let loaded = program.load_source(context, text.as_bytes(), true, &code.path);
        self.sources.add(context, code.id, name, &text);
        let thunk = loaded.map_err(|error| errors::of_loading(&error, |span| self.sources.position(span, program)))?;
        self.loaded.insert(code.id, thunk.clone());
        Ok(thunk)
    }

    fn load_import(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Thunk<'p>, Diagnostic> {
        if path == rewrite::AMENDMENTS_NAME {
            return self.load_amendments(program);
        }
        if let Some(environment) = self.task.environment.as_ref().filter(|_| path == "tk") {
            return Ok(values::to_thunk(&Map::from_iter([("env", environment.clone())]).into(), program));
        }
        match self.fetch(program, from, path, Form::Code)? {
            Answer::Code(code) => self.load(program, &code),
            _ => Err(misunderstood()),
        }
    }

    fn load_amendments(&mut self, program: &mut Program<'p>) -> Result<Thunk<'p>, Diagnostic> {
        if let Some(thunk) = &self.amendments {
            return Ok(thunk.clone());
        }
        let (context, _) = program.span_manager_mut().insert_source_context(rewrite::AMENDMENTS.len());
        let loaded = program.load_source(context, rewrite::AMENDMENTS.as_bytes(), true, rewrite::AMENDMENTS_NAME);
        let thunk = loaded.map_err(|error| errors::of_loading(&error, |_| None))?;
        Ok(self.amendments.insert(thunk).clone())
    }

    fn fetch(&mut self, program: &Program<'p>, from: SpanId, path: &str, form: Form) -> Result<Answer, Diagnostic> {
        let import = Import { from: self.sources.number(from, program), path: path.into(), form };
        if let Some(known) = self.imports.get(&import) {
            return Ok(known.clone());
        }
        let answer = (self.ask)(Question::Import(import.clone()))?;
        let kept = match &answer {
            // Code is loaded once, so its text is not needed again.
            Answer::Code(code) => Answer::Code(Code { text: String::new(), ..code.clone() }),
            other => other.clone(),
        };
        self.imports.insert(import, kept);
        Ok(answer)
    }

    fn keep_failure<T, E>(&mut self, result: Result<T, Diagnostic>, error: E) -> Result<T, E> {
        result.map_err(|problem| {
            self.failure = Some(problem);
            error
        })
    }
}

impl<'p> Callbacks<'p> for Evaluator<'_, 'p> {
    fn import(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Thunk<'p>, ImportError> {
        let loaded = self.load_import(program, from, path);
        self.keep_failure(loaded, ImportError)
    }

    fn import_str(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<String, ImportError> {
        let text = self.fetch(program, from, path, Form::Text).and_then(|answer| match answer {
            Answer::Text(text) => Ok(text),
            _ => Err(misunderstood()),
        });
        self.keep_failure(text, ImportError)
    }

    fn import_bin(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Vec<u8>, ImportError> {
        let bytes = self.fetch(program, from, path, Form::Bytes).and_then(|answer| match answer {
            Answer::Bytes(bytes) => Ok(bytes),
            _ => Err(misunderstood()),
        });
        self.keep_failure(bytes, ImportError)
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
        let result = self.natives.call(program, name.value(), args, self.ask);
        self.keep_failure(result, NativeError)
    }
}
