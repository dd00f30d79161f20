//! Parses a Go template, and refuses a function that is not supported even where it would not be called.

use std::collections::HashMap;

use gotmpl::TemplateError;
use gotmpl::parse::{Expr, ListNode, Node, Parser, PipeNode};

use super::execute::Failure;
use super::functions;

pub struct Template {
    pub body: ListNode,
    /// What `define` and `block` have named.
    pub named: HashMap<String, ListNode>,
}

impl Template {
    pub fn parse(source: &str) -> Result<Self, Failure> {
        let (body, defined) = Parser::new(source, "{{", "}}").and_then(Parser::parse).map_err(|error| match error {
            TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
                Failure::from(format!("the template is not valid: {message}")).on_line(line)
            }
            other => Failure::from(other.to_string()),
        })?;
        check_block(&body)?;
        defined.iter().try_for_each(|definition| check_block(&definition.body))?;
        Ok(Self { body, named: defined.into_iter().map(|it| (it.name.to_string(), it.body)).collect() })
    }
}

fn check_block(block: &ListNode) -> Result<(), Failure> {
    block.nodes.iter().try_for_each(|node| match node {
        Node::List(block) => check_block(block),
        Node::Action(action) => check_pipeline(&action.pipe),
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
            check_pipeline(&branch.pipe)?;
            check_block(&branch.body)?;
            branch.else_body.iter().try_for_each(check_block)
        }
        Node::Template(call) => call.pipe.iter().try_for_each(check_pipeline),
        Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => Ok(()),
    })
}

fn check_pipeline(pipeline: &PipeNode) -> Result<(), Failure> {
    pipeline.commands.iter().flat_map(|command| &command.args).try_for_each(check_expression)
}

fn check_expression(expression: &Expr) -> Result<(), Failure> {
    match expression {
        Expr::Identifier(at, name) if !matches!(name.as_str(), "and" | "or") => {
            functions::find(name).map(|_| ()).map_err(|message| Failure::from(message).on_line(at.line))
        }
        Expr::Pipe(_, pipeline) => check_pipeline(pipeline),
        Expr::Chain(_, inner, _) => check_expression(inner),
        _ => Ok(()),
    }
}
