//! The interpreter's errors, in words and with their stack. They name variables and fields, never values.

use std::collections::HashMap;
use std::fmt::Debug;

use rsjsonnet_lang::lexer::LexError;
use rsjsonnet_lang::parser::{ExpectedToken, ParseError};
use rsjsonnet_lang::program::{AnalyzeError, EvalError, EvalErrorKind, EvalStackTraceItem, LoadError, Program};
use rsjsonnet_lang::span::{SpanContextId, SpanId};
use rsjsonnet_lang::token::STokenKind;
use windlass_manifest::{Diagnostic, FileName, Position};

const MAX_FRAMES_SHOWN: usize = 20;

/// The user's files that have been loaded, each with its number, its name, and the offsets at which its lines end.
#[derive(Default)]
pub(super) struct Sources(HashMap<SpanContextId, (usize, FileName, Vec<usize>)>);

impl Sources {
    pub fn add(&mut self, context: SpanContextId, number: usize, name: FileName, text: &str) {
        self.0.insert(context, (number, name, text.match_indices('\n').map(|(at, _)| at).collect()));
    }

    pub fn number(&self, span: SpanId, program: &Program<'_>) -> Option<usize> {
        Some(self.0.get(&program.span_manager().get_span(span).0)?.0)
    }

    /// Nothing for a place in the standard library.
    pub fn position(&self, span: SpanId, program: &Program<'_>) -> Option<Position> {
        let (context, start, _) = program.span_manager().get_span(span);
        let (_, name, line_ends) = self.0.get(&context)?;
        Some(Position { file: *name, line: line_ends.partition_point(|end| *end < start) as u32 + 1 })
    }
}

/// The frames in the user's files, innermost first.
pub(super) fn frames<'a>(
    stack: &'a [EvalStackTraceItem],
    sources: &'a Sources,
    program: &'a Program<'_>,
) -> impl Iterator<Item = (Position, String)> {
    use EvalStackTraceItem::*;
    stack.iter().rev().filter_map(|item| {
        let (span, what) = match item {
            Call { span: Some(span), name: Some(name) } => (span, format!("the call of `{name}`")),
            Call { span: Some(span), name: None } => (span, "a call".into()),
            Variable { span, name } if name != "result__" => (span, format!("the variable `{name}`")),
            ObjectField { span: Some(span), name } => (span, format!("the field `{name}`")),
            ArrayItem { span: Some(span), index } => (span, format!("item {index}")),
            Import { span } => (span, "an import".into()),
            Expr { span } => (span, "an expression".into()),
            _ => return None,
        };
        Some((sources.position(*span, program)?, what))
    })
}

/// `failure` is what one of our callbacks found, if that is what stopped the program.
pub(super) fn of_evaluation(
    error: &EvalError,
    failure: Option<Diagnostic>,
    sources: &Sources,
    program: &Program<'_>,
) -> Diagnostic {
    let (span, described) = describe(&error.kind);
    let mut problem = failure.unwrap_or(described);
    let mut stack: Vec<_> = frames(&error.stack_trace, sources, program).collect();
    let own = span.and_then(|span| sources.position(span, program));
    problem.position = problem.position.or(own).or(stack.first().map(|(position, _)| *position));
    stack.dedup_by_key(|(position, _)| *position);
    stack.retain(|(position, what)| Some(*position) != problem.position || what.contains('`'));
    let left_out = stack.len().saturating_sub(MAX_FRAMES_SHOWN);
    let mut notes: Vec<_> = stack.iter().map(|(position, what)| format!("in {what}, at {position}")).collect();
    if left_out > 1 {
        notes.splice(MAX_FRAMES_SHOWN / 2..MAX_FRAMES_SHOWN / 2 + left_out, [format!("... {left_out} more")]);
    }
    problem.notes.extend(notes);
    // Fields are evaluated on their way into the result, and those frames have no place.
    let fields = error.stack_trace.iter().map_while(|item| match item {
        EvalStackTraceItem::ObjectField { span: None, name } => Some(format!(".{name}")),
        EvalStackTraceItem::ArrayItem { span: None, index } => Some(format!("[{index}]")),
        _ => None,
    });
    let path: String = fields.take(MAX_FRAMES_SHOWN).collect();
    if !path.is_empty() {
        problem.notes.push(format!("in ${path} of the result"));
    }
    problem
}

fn describe(kind: &EvalErrorKind) -> (Option<SpanId>, Diagnostic) {
    use EvalErrorKind::*;
    let hinted = |span, message: String, hint: &str| (span, Diagnostic::error(message).hint(hint));
    let mistyped =
        |span: &SpanId, what: &str, found| (Some(*span), format!("{what} cannot be of type {}", words(found)));
    let (span, message) = match kind {
        StackOverflow => return hinted(None, "the recursion is too deep".into(), "look for one that never ends"),
        UnknownExtVar { name } => {
            return hinted(
                None,
                format!("the external variable `{name}` is not set"),
                "set it with --ext-str or --ext-code",
            );
        }
        CallParamNotBound { span: None, param_name } => {
            return hinted(
                None,
                format!("the parameter `{param_name}` is not given"),
                "if it is the program's own, use --tla-str or --tla-code",
            );
        }
        InfiniteRecursion => (None, "a value depends on itself".into()),
        InvalidIndexedType { span, got_type } => mistyped(span, "what is indexed", got_type),
        InvalidSlicedType { span, got_type } => mistyped(span, "what is sliced", got_type),
        SliceIndexOrStepIsNotNumber { span, got_type }
        | StringIndexIsNotNumber { span, got_type }
        | ArrayIndexIsNotNumber { span, got_type }
        | ObjectIndexIsNotString { span, got_type } => mistyped(span, "this index", got_type),
        FieldNameIsNotString { span, got_type } => mistyped(span, "the name of a field", got_type),
        ForSpecValueIsNotArray { span, got_type } => mistyped(span, "what `for` goes through", got_type),
        CondIsNotBool { span, got_type } => mistyped(span, "a condition", got_type),
        NumericIndexIsNotValid { span, .. } => (Some(*span), "an index must be a whole number, from 0".into()),
        NumericIndexOutOfRange { span, index, length } => {
            (Some(*span), format!("there is no item {index} among {length}"))
        }
        RepeatedFieldName { span, name } => (Some(*span), format!("the field `{name}` is defined twice")),
        UnknownObjectField { span, field_name } => (Some(*span), format!("there is no field `{field_name}`")),
        FieldOfNonObject { span } => (Some(*span), "only an object has fields".into()),
        SuperWithoutSuperObject { span } => (Some(*span), "`super` is used in an object that extends none".into()),
        CalleeIsNotFunction { span, got_type } => {
            (*span, format!("a value of type {} cannot be called", words(got_type)))
        }
        TooManyCallArgs { span, num_params } => (*span, format!("too many arguments: the function takes {num_params}")),
        UnknownCallParam { span, param_name } => (*span, format!("the function has no parameter `{param_name}`")),
        RepeatedCallParam { span, param_name } => (*span, format!("the parameter `{param_name}` is given twice")),
        CallParamNotBound { span, param_name } => (*span, format!("the parameter `{param_name}` is not given")),
        InvalidUnaryOpType { span, rhs_type, .. } => mistyped(span, "this operand", rhs_type),
        InvalidBinaryOpTypes { span, op, lhs_type, rhs_type } => {
            (*span, format!("the operator `{}` does not take {} and {}", words(op), words(lhs_type), words(rhs_type)))
        }
        DivByZero { span } => (*span, "division by zero".into()),
        NumberNotBitwiseSafe { span } | NumberOverflow { span } | NumberNan { span } | ShiftByNegative { span } => {
            (*span, words(kind))
        }
        InvalidStdFuncArgType { func_name, arg_index, expected_types, got_type } => {
            let wanted = expected_types.iter().map(words).collect::<Vec<_>>().join(" or ");
            (
                None,
                format!(
                    "argument {} of std.{func_name} must be of type {wanted}, not {}",
                    arg_index + 1,
                    words(got_type)
                ),
            )
        }
        AssertFailed { span, message } => (Some(*span), message.clone().unwrap_or("an assertion failed".into())),
        ExplicitError { span, message } => (Some(*span), message.clone()),
        ImportFailed { span, .. } => (Some(*span), words(kind)),
        ManifestFunction => (None, "a function cannot be turned into text".into()),
        Other { span, message } => (*span, without_quoted(message)),
        _ => (None, words(kind)),
    };
    (span, Diagnostic::error(message))
}

/// The standard library quotes the arguments that it rejects.
fn without_quoted(message: &str) -> String {
    match (message.split_once('"'), message.rsplit_once('"')) {
        (Some((before, _)), Some((_, after))) => format!("{before}(hidden){after}"),
        _ => message.into(),
    }
}

pub(super) fn of_loading(error: &LoadError, position: impl Fn(SpanId) -> Option<Position>) -> Diagnostic {
    use {AnalyzeError::*, LexError::*};
    let (span, message) = match error {
        LoadError::Lex(
            cause @ (InvalidChar { span, .. }
            | InvalidUtf8 { span, .. }
            | UnfinishedMultilineComment { span }
            | LeadingZeroInNumber { span }
            | MissingFracDigits { span }
            | MissingExpDigits { span }
            | MissingDigitAfterUnderscore { span }
            | ExpOverflow { span }
            | InvalidEscapeInString { span, .. }
            | IncompleteUnicodeEscape { span }
            | InvalidUtf16EscapeSequence { span, .. }
            | UnfinishedString { span }
            | MissingLineBreakAfterTextBlockStart { span }
            | MissingWhitespaceTextBlockStart { span }
            | InvalidTextBlockTermination { span }),
        ) => (span, format!("syntax error: {}", words(cause))),
        LoadError::Parse(ParseError::Expected { span, expected, .. }) => {
            (span, format!("syntax error: expected {}", expected.iter().map(token).collect::<Vec<_>>().join(" or ")))
        }
        LoadError::Analyze(UnknownVariable { span, name }) => (span, format!("there is no variable `{name}`")),
        LoadError::Analyze(
            RepeatedLocalName { repeated_span, name, .. }
            | RepeatedFieldName { repeated_span, name, .. }
            | RepeatedParamName { repeated_span, name, .. },
        ) => (repeated_span, format!("`{name}` is defined twice")),
        LoadError::Analyze(
            cause @ (SelfOutsideObject { self_span: span }
            | SuperOutsideObject { super_span: span }
            | DollarOutsideObject { dollar_span: span }
            | PositionalArgAfterNamed { arg_span: span }
            | TextBlockAsImportPath { span }
            | ComputedImportPath { span }),
        ) => (span, format!("syntax error: {}", words(cause))),
    };
    Diagnostic::error(message).at(position(*span))
}

fn token(expected: &ExpectedToken) -> String {
    match expected {
        ExpectedToken::Simple(STokenKind::Eq) => "`=`".into(),
        ExpectedToken::Simple(kind) => words(kind),
        ExpectedToken::Ident => "a name".into(),
        ExpectedToken::Expr => "an expression".into(),
        ExpectedToken::BinaryOp => "an operator".into(),
        other => words(other),
    }
}

/// The name of an enum's variant as words, without its fields: `unfinished string`.
fn words(variant: &impl Debug) -> String {
    let debug = format!("{variant:?}");
    let name = debug.chars().take_while(char::is_ascii_alphanumeric);
    let spaced = name.flat_map(|c| c.is_ascii_uppercase().then_some(' ').into_iter().chain([c.to_ascii_lowercase()]));
    spaced.skip(1).collect()
}
