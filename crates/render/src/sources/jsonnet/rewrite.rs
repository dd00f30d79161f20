//! Edits a program's text before it is loaded, where the interpreter cannot be amended in any other way:
//!
//! - `std` gains the amendments of `std.libsonnet`;
//! - `%`, and `+` beside a string, make text through those amendments;
//! - a `tailstrict` call keeps its frame, so that endless recursion ends in an error there too.
//!
//! Invariant: no edit adds or removes a line, so positions hold.

use rsjsonnet_lang::arena::Arena;
use rsjsonnet_lang::ast::{
    Arg, Assert, BinaryOp, Bind, CompSpecPart, Expr, ExprKind, Field, FieldName, Member, ObjInside, Param,
};
use rsjsonnet_lang::interner::StrInterner;
use rsjsonnet_lang::lexer::Lexer;
use rsjsonnet_lang::parser::Parser;
use rsjsonnet_lang::program::LoadError;
use rsjsonnet_lang::span::{SpanId, SpanManager};
use windlass_manifest::{Diagnostic, FileName, Position};

use super::{errors, nesting};

pub(super) const AMENDMENTS: &str = include_str!("std.libsonnet");
pub(super) const AMENDMENTS_NAME: &str = "<std>";
/// The edits use a name of their own, since a program may bind `std` to something else.
const PRELUDE: &str = "local std__ = std + import '<std>'; local std = std__; ";

pub(super) fn rewrite(text: &str, file: FileName) -> Result<String, Diagnostic> {
    let arena = Arena::new();
    let tree = Arena::new();
    let names = StrInterner::new();
    let mut spans = SpanManager::new();
    let (context, _) = spans.insert_source_context(text.len());
    let position = |span: SpanId, spans: &SpanManager| {
        let breaks = text.bytes().take(spans.get_span(span).1).filter(|byte| *byte == b'\n').count();
        Some(Position { file, line: breaks as u32 + 1 })
    };
    let failed = |error: LoadError, spans: &SpanManager| errors::of_loading(&error, |span| position(span, spans));
    let tokens = Lexer::new(&arena, &tree, &names, &mut spans, context, text.as_bytes()).lex_to_eof(false);
    let tokens = tokens.map_err(|error| failed(error.into(), &spans))?;
    nesting::check(&tokens).map_err(|(span, problem)| problem.at(position(span, &spans)))?;
    let root = Parser::new(&arena, &tree, &names, &mut spans, tokens).parse_root_expr();
    let root = root.map_err(|error| failed(error.into(), &spans))?;
    let mut editor = Editor { text, spans: &spans, copied: 0, out: PRELUDE.into() };
    editor.expression(&root);
    editor.insert(text.len(), "");
    Ok(editor.out)
}

/// Copies the text to `out`, visiting expressions in the order in which they were written.
struct Editor<'a> {
    text: &'a str,
    spans: &'a SpanManager,
    copied: usize,
    out: String,
}

impl Editor<'_> {
    fn bounds(&self, expression: &Expr<'_, '_>) -> (usize, usize) {
        let (_, start, end) = self.spans.get_span(expression.span);
        (start, end)
    }

    fn insert(&mut self, at: usize, code: &str) {
        self.out.extend([self.text.get(self.copied..at).unwrap_or_default(), code]);
        self.copied = self.copied.max(at);
    }

    fn wrap(&mut self, expression: &Expr<'_, '_>, [before, after]: [&str; 2], visit: impl FnOnce(&mut Self)) {
        let (start, end) = self.bounds(expression);
        self.insert(start, before);
        visit(self);
        self.insert(end, after);
    }

    fn all<'e, 'p: 'ast, 'ast: 'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'p, 'ast>>) {
        for expression in expressions {
            self.expression(expression);
        }
    }

    fn expression(&mut self, expression: &Expr<'_, '_>) {
        match expression.kind {
            ExprKind::Binary(left, BinaryOp::Add, right) => self.sum(left, right),
            ExprKind::Binary(left, BinaryOp::Rem, right) => self.wrap(expression, [" std__.mod(", ")"], |this| {
                this.expression(left);
                this.comma_between(left, right);
                this.expression(right);
            }),
            ExprKind::Call(callee, arguments, is_tailstrict) => {
                let around = if is_tailstrict { [" (local result__ = ", "; result__)"] } else { ["", ""] };
                let arguments = arguments.iter().map(|(Arg::Positional(value) | Arg::Named(_, value))| value);
                self.wrap(expression, around, |this| this.all([callee].into_iter().chain(arguments)));
            }
            _ => self.parts(expression),
        }
    }

    fn sum<'p>(&mut self, left: &Expr<'p, '_>, right: &Expr<'p, '_>) {
        let left_is_text = is_text(left);
        let right_is_text = is_text(right);
        for (operand, converts) in [(left, right_is_text && !left_is_text), (right, left_is_text && !right_is_text)] {
            let around = if converts { [" std__.toString(", ")"] } else { ["", ""] };
            self.wrap(operand, around, |this| this.expression(operand));
        }
    }

    /// Replaces the operator, and any comments around it.
    fn comma_between(&mut self, left: &Expr<'_, '_>, right: &Expr<'_, '_>) {
        let start = self.bounds(left).1;
        let end = self.bounds(right).0;
        self.insert(start, ",");
        self.out.extend(self.text.get(start..end).unwrap_or_default().matches('\n'));
        self.copied = end;
    }

    fn parts(&mut self, expression: &Expr<'_, '_>) {
        use ExprKind::*;
        match expression.kind {
            Null | Bool(_) | SelfObj | Dollar | String(_) | TextBlock(_) | Number(_) | SuperField(..) | Ident(_) => {}
            Import(_) | ImportStr(_) | ImportBin(_) | Call(..) => {}
            Paren(inner)
            | Field(inner, _)
            | SuperIndex(_, inner)
            | Unary(_, inner)
            | Error(inner)
            | InSuper(inner, _) => {
                self.expression(inner);
            }
            Index(first, second) | Binary(first, _, second) => self.all([first, second]),
            Slice(list, start, end, step) => self.all([Some(list), start, end, step].into_iter().flatten()),
            If(condition, then, otherwise) => self.all([condition, then].into_iter().chain(otherwise)),
            Array(items) => self.all(items),
            ArrayComp(item, clauses) => self.all([item].into_iter().chain(clauses.iter().map(clause))),
            Local(bindings, body) => self.all(bindings.iter().flat_map(binding).chain([body])),
            Func(parameters, body) => self.all(defaults(parameters).chain([body])),
            Assert(check, body) => self.all(assertion(check).chain([body])),
            Object(inside) => self.object(&inside),
            ObjExt(base, inside, _) => {
                self.expression(base);
                self.object(&inside);
            }
        }
    }

    fn object(&mut self, inside: &ObjInside<'_, '_>) {
        match *inside {
            ObjInside::Members(members) => {
                for member in members {
                    self.member(member);
                }
            }
            ObjInside::Comp { locals1, name, body, locals2, comp_spec, .. } => {
                self.all(locals1.iter().flat_map(|local| binding(&local.bind)).chain([name, body]));
                self.all(locals2.iter().flat_map(|local| binding(&local.bind)).chain(comp_spec.iter().map(clause)));
            }
        }
    }

    fn member(&mut self, member: &Member<'_, '_>) {
        match member {
            Member::Local(local) => self.all(binding(&local.bind)),
            Member::Assert(check) => self.all(assertion(check)),
            Member::Field(field) => {
                if let FieldName::Expr(name, _) = field.name() {
                    self.expression(name);
                }
                match field {
                    Field::Value(.., value) => self.expression(value),
                    Field::Func(_, parameters, .., body) => self.all(defaults(parameters).chain([body])),
                }
            }
        }
    }
}

/// Whether the value is sure to be a string.
fn is_text(expression: &Expr<'_, '_>) -> bool {
    match expression.kind {
        ExprKind::String(_) | ExprKind::TextBlock(_) => true,
        ExprKind::Paren(inner) | ExprKind::Binary(inner, BinaryOp::Rem, _) => is_text(inner),
        ExprKind::Binary(left, BinaryOp::Add, right) => is_text(right) || is_text(left),
        _ => false,
    }
}

fn defaults<'e, 'p, 'ast>(parameters: &'e [Param<'p, 'ast>]) -> impl Iterator<Item = &'e Expr<'p, 'ast>> {
    parameters.iter().filter_map(|parameter| parameter.default_value.as_ref())
}

fn binding<'e, 'p, 'ast>(bind: &'e Bind<'p, 'ast>) -> impl Iterator<Item = &'e Expr<'p, 'ast>> {
    defaults(bind.params.map_or(&[], |(parameters, _)| parameters)).chain([&bind.value])
}

fn assertion<'e, 'p, 'ast>(check: &'e Assert<'p, 'ast>) -> impl Iterator<Item = &'e Expr<'p, 'ast>> {
    [&check.cond].into_iter().chain(&check.msg)
}

fn clause<'e, 'p, 'ast>(part: &'e CompSpecPart<'p, 'ast>) -> &'e Expr<'p, 'ast> {
    match part {
        CompSpecPart::For(each) => &each.inner,
        CompSpecPart::If(only) => &only.cond,
    }
}
