//! Refuses a program whose syntax is nested so deep that reading it would overflow the stack.

use rsjsonnet_lang::span::SpanId;
use rsjsonnet_lang::token::{STokenKind, Token, TokenKind};
use windlass_manifest::Diagnostic;

const MAX_LEVELS: usize = 5000;

/// Within one pair of brackets.
#[derive(Default)]
struct Scope {
    /// The levels around the brackets.
    floor: usize,
    /// The level at which what follows the next `;` goes on.
    resume: usize,
}

/// Each bracket, keyword and operator may add a level, until a comma or a semicolon ends its expression.
pub(super) fn check(tokens: &[Token<'_, '_>]) -> Result<(), (SpanId, Diagnostic)> {
    let mut outer = Vec::new();
    let mut scope = Scope::default();
    let mut level = 0;
    for token in tokens {
        let TokenKind::Simple(kind) = token.kind else { continue };
        level += 1;
        match kind {
            STokenKind::LeftParen | STokenKind::LeftBracket | STokenKind::LeftBrace => {
                outer.push(std::mem::replace(&mut scope, Scope { floor: level, resume: level }));
            }
            STokenKind::RightParen | STokenKind::RightBracket | STokenKind::RightBrace => {
                level = scope.floor;
                scope = outer.pop().unwrap_or_default();
            }
            STokenKind::Local | STokenKind::Assert => scope.resume = scope.resume.max(level),
            STokenKind::Semicolon => level = scope.resume,
            STokenKind::Comma => level = scope.floor,
            _ => {}
        }
        if level > MAX_LEVELS {
            let problem = Diagnostic::error(format!("this expression is nested more than {MAX_LEVELS} levels deep"));
            return Err((token.span, problem.hint("split it into several files or fields")));
        }
    }
    Ok(())
}
