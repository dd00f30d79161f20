//! Runs a parsed Go template.
//!
//! `gotmpl` only parses. Its own executor prints floats and missing labels differently from Go, gives errors no
//! line, and does not bound templates that call each other.

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, Number, PipeNode, SmolStr};
use windlass_manifest::{Diagnostic, Position};

use super::functions;
use super::parse::Template;
use crate::limits::{Budget, MAX_DEPTH, STEP, check_size};
use crate::value::Value;

/// What `.name` gives if the map lacks that key.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingKey {
    NoValue,
    Zero,
    Error,
}

pub struct Failure {
    message: String,
    /// The line of the template, counted from 1.
    line: Option<usize>,
    pub is_missing_key: bool,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, line: None, is_missing_key: false }
    }
}

impl Failure {
    pub fn on_line(self, line: usize) -> Self {
        Self { line: self.line.or(Some(line)), ..self }
    }

    /// A template of several lines is taken for a block, which starts on the line after its key.
    pub fn at(self, source: &str, mut position: Option<Position>) -> Diagnostic {
        if let (Some(position), Some(line)) = (&mut position, self.line)
            && source.contains('\n')
        {
            position.line = position.line.saturating_add(line as u32);
        }
        Diagnostic::error(self.message).at(position)
    }
}

pub fn run(template: &Template, data: &Value, missing_key: MissingKey, budget: &Budget) -> Result<String, Failure> {
    let variables = vec![("$".into(), data.clone())];
    let mut run = Run { template, missing_key, budget, variables, depth: 0, text: String::new() };
    run.block(&template.body, data)?;
    Ok(run.text)
}

struct Run<'a> {
    template: &'a Template,
    missing_key: MissingKey,
    budget: &'a Budget,
    /// The innermost is last.
    variables: Vec<(SmolStr, Value)>,
    depth: usize,
    text: String,
}

/// How a block ended.
#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl Run<'_> {
    fn block(&mut self, block: &ListNode, dot: &Value) -> Result<Flow, Failure> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("templates are nested more than {MAX_DEPTH} deep").into());
        }
        self.budget.spend(STEP * (1 + block.nodes.len()))?;
        let mut flow = Flow::Next;
        for node in &block.nodes {
            flow = self.node(node, dot)?;
            check_size(self.text.len())?;
            if flow != Flow::Next {
                break;
            }
        }
        self.depth -= 1;
        Ok(flow)
    }

    fn node(&mut self, node: &Node, dot: &Value) -> Result<Flow, Failure> {
        match node {
            Node::Text(text) => self.text += &text.text,
            Node::Action(action) => match self.pipeline(&action.pipe, dot)? {
                _ if !action.pipe.decl.is_empty() => {}
                Value::Nil => self.text += "<no value>",
                value => self.text += &value.to_string(),
            },
            Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
                let scope = self.variables.len();
                let value = self.pipeline(&branch.pipe, dot)?;
                let flow = match (node, &branch.else_body) {
                    (_, Some(otherwise)) if value.is_empty() => self.block(otherwise, dot)?,
                    (_, None) if value.is_empty() => Flow::Next,
                    (Node::If(_), _) => self.block(&branch.body, dot)?,
                    (Node::With(_), _) => self.block(&branch.body, &value)?,
                    _ => self.range(branch, &value).map_err(|failure| failure.on_line(branch.pos.line))?,
                };
                self.variables.truncate(scope);
                return Ok(flow);
            }
            Node::Template(call) => {
                let body = self.template.named.get(call.name.as_str());
                let body = body.ok_or_else(|| format!("the template {:?} is not defined", call.name))?;
                let data = call.pipe.as_ref().map_or(Ok(Value::Nil), |pipeline| self.pipeline(pipeline, dot))?;
                let callers = std::mem::replace(&mut self.variables, vec![("$".into(), data.clone())]);
                self.block(body, &data)?;
                self.variables = callers;
            }
            Node::List(block) => return self.block(block, dot),
            Node::Break(_) => return Ok(Flow::Break),
            Node::Continue(_) => return Ok(Flow::Continue),
            Node::Define(_) => {}
        }
        Ok(Flow::Next)
    }

    fn range(&mut self, branch: &BranchNode, over: &Value) -> Result<Flow, Failure> {
        let items: Box<dyn Iterator<Item = (Value, Value)>> = match over {
            Value::List(items) => Box::new((0..).map(Value::Int).zip(items.iter().cloned())),
            Value::Map(map) | Value::StringMap(map) => {
                Box::new(map.iter().map(|(key, item)| (key.clone().into(), item.clone())))
            }
            Value::Int(count) => Box::new((0..*count).map(|index| (index.into(), index.into()))),
            other => return Err(format!("`range` cannot go over {}", other.type_name()).into()),
        };
        let scope = self.variables.len();
        for (key, item) in items {
            // A single variable gets the item. Of two, the first gets its key.
            for (name, value) in branch.pipe.decl.iter().rev().zip([item.clone(), key]) {
                *self.variable(name)? = value;
            }
            let flow = self.block(&branch.body, &item)?;
            self.variables.truncate(scope);
            if flow == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn variable(&mut self, name: &str) -> Result<&mut Value, String> {
        self.budget.spend(self.variables.len())?;
        let found = self.variables.iter_mut().rev().find(|(candidate, _)| candidate == name);
        found.map(|(_, value)| value).ok_or_else(|| format!("the variable `{name}` is not defined"))
    }

    fn pipeline(&mut self, pipeline: &PipeNode, dot: &Value) -> Result<Value, Failure> {
        let mut piped = None;
        for command in &pipeline.commands {
            let result = match (command.args.as_slice(), piped) {
                ([Expr::Identifier(_, name), arguments @ ..], piped) => self.call(name, arguments, piped, dot),
                ([only], None) => self.expression(only, dot),
                _ => Err("only a function takes arguments".to_owned().into()),
            };
            piped = Some(result.map_err(|failure| failure.on_line(command.pos.line))?);
        }
        let value = piped.unwrap_or_default();
        for name in &pipeline.decl {
            if pipeline.is_assign {
                *self.variable(name)? = value.clone();
            } else {
                self.variables.push((name.clone(), value.clone()));
            }
        }
        Ok(value)
    }

    fn call(&mut self, name: &str, written: &[Expr], piped: Option<Value>, dot: &Value) -> Result<Value, Failure> {
        let is_logic = matches!(name, "and" | "or");
        let mut arguments = Vec::new();
        for expression in written {
            let value = self.expression(expression, dot)?;
            if is_logic && value.is_empty() == (name == "and") {
                return Ok(value);
            }
            arguments.push(value);
        }
        arguments.extend(piped);
        if is_logic {
            return Ok(arguments.pop().ok_or_else(|| format!("`{name}` needs an argument"))?);
        }
        let result = functions::call(name, &arguments, self.budget)?;
        // These change their first argument as well as returning it.
        if let ("merge" | "mergeOverwrite", [Expr::Variable(_, variable, fields), ..]) = (name, written)
            && fields.is_empty()
        {
            *self.variable(variable)? = result.clone();
        }
        Ok(result)
    }

    fn expression(&mut self, expression: &Expr, dot: &Value) -> Result<Value, Failure> {
        self.budget.spend(STEP)?;
        let (start, names) = match expression {
            Expr::Field(_, names) => (dot.clone(), names),
            Expr::Variable(_, variable, names) => (self.variable(variable)?.clone(), names),
            Expr::Chain(_, inner, names) => (self.expression(inner, dot)?, names),
            Expr::Dot(_) => return Ok(dot.clone()),
            Expr::Identifier(_, name) => return self.call(name, &[], None, dot),
            Expr::Pipe(_, pipeline) => return self.pipeline(pipeline, dot),
            Expr::String(_, text) => return Ok((**text).into()),
            Expr::Number(_, Number::Int(number)) => return Ok(Value::Int(*number)),
            Expr::Number(_, Number::Float(number)) => return Ok(Value::Float(*number)),
            Expr::Number(_, Number::Uint(number)) => return Err(format!("{number} is too large").into()),
            Expr::Bool(_, flag) => return Ok(Value::Bool(*flag)),
            Expr::Nil(_) => return Ok(Value::Nil),
        };
        self.fields(start, names)
    }

    /// Follows `.a.b.c`. A field of an absent key is absent too, but a field of null is an error.
    fn fields(&self, start: Value, names: &[SmolStr]) -> Result<Value, Failure> {
        let mut found = Some(start).filter(|start| *start != Value::Nil);
        for (index, name) in names.iter().enumerate() {
            let missing = |why: &str| {
                let message = format!("`.{}` {why}", names[..=index].join("."));
                Err(Failure { message, line: None, is_missing_key: true })
            };
            let next = match found.as_ref().map(|parent| (parent, parent.as_map())) {
                None => None,
                Some((_, Some(map))) => map.get(name.as_str()).cloned(),
                Some((Value::Nil, _)) => return missing("is a field of a missing value"),
                Some((parent, None)) => return missing(&format!("is a field of {}", parent.type_name())),
            };
            found = match (next, self.missing_key, &found) {
                (None, MissingKey::Error, _) => return missing("is not among the parameters"),
                (None, MissingKey::Zero, Some(Value::StringMap(_))) => Some("".into()),
                (None, MissingKey::Zero, Some(_)) => Some(Value::Nil),
                (next, ..) => next,
            };
        }
        Ok(found.unwrap_or_default())
    }
}
