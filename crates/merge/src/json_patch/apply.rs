//! Applies a patch.

use windlass_manifest::{Node, Position, Value};

/// Each `copy` can double a tree, and each operation can deepen it.
const MAX_COPIED_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 500;

/// Names the operation and its path, never a value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("operation {} of the JSON patch: {cause}", index + 1)]
pub struct Error {
    /// Counted from 0.
    pub index: usize,
    pub position: Option<Position>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("a JSON patch is a list of operations")]
    NotAList,
    #[error("it has no `{0}`")]
    Lacks(&'static str),
    #[error("`op` must be add, remove, replace, move, copy or test")]
    UnknownOperation,
    #[error("the path {0:?} does not start with `/`")]
    BadPointer(String),
    #[error("there is nothing at {0:?}")]
    Missing(String),
    #[error("there is no map or list position to hold {0:?}")]
    NoPlace(String),
    #[error("the value at {0:?} is not the expected one")]
    TestFailed(String),
    #[error("{0:?} cannot be moved into itself")]
    MovedIntoItself(String),
    #[error("the result is too large or too deeply nested")]
    TooLarge,
}

/// Applies all of `patch`, or none of it. Values keep the positions that they have in the patch.
///
/// As in the API server and kustomize, a `test` for null also passes on a map that lacks the key.
pub fn apply(target: &mut Node, patch: &Node) -> Result<(), Error> {
    let operations = patch.as_list().ok_or(Error { index: 0, position: patch.position, cause: Cause::NotAList })?;
    let mut patched = Patched { root: target.clone(), copied: 0 };
    for (index, operation) in operations.iter().enumerate() {
        patched.run(operation).map_err(|cause| Error { index, position: operation.position, cause })?;
    }
    *target = patched.root;
    Ok(())
}

struct Patched {
    root: Node,
    copied: usize,
}

impl Patched {
    fn run(&mut self, operation: &Node) -> Result<(), Cause> {
        let text = |name| operation.str_at(&[name]).ok_or(Cause::Lacks(name));
        let value = || operation.get("value").cloned().ok_or(Cause::Lacks("value"));
        let op = text("op")?;
        let path = Pointer::parse(text("path")?)?;
        match op {
            "add" => self.add(&path, value()?),
            "remove" => self.remove(&path).map(drop),
            "replace" => self.replace(&path, value()?),
            "test" => self.test(&path, &value()?),
            "move" => self.relocate(&Pointer::parse(text("from")?)?, &path),
            "copy" => self.copy(&Pointer::parse(text("from")?)?, &path),
            _ => Err(Cause::UnknownOperation),
        }
    }

    fn add(&mut self, path: &Pointer, value: Node) -> Result<(), Cause> {
        let Some((last, parents)) = path.tokens.split_last() else { return self.replace(path, value) };
        path.check_depth(&value)?;
        let no_place = || Cause::NoPlace(path.text.to_owned());
        match &mut find_mut(&mut self.root, parents).ok_or_else(no_place)?.value {
            Value::Map(map) => map.insert(last, value),
            Value::List(items) if last == "-" => items.push(value),
            Value::List(items) => {
                items.insert(index(last).filter(|at| *at <= items.len()).ok_or_else(no_place)?, value)
            }
            _ => return Err(no_place()),
        }
        Ok(())
    }

    fn remove(&mut self, path: &Pointer) -> Result<Node, Cause> {
        let Some((last, parents)) = path.tokens.split_last() else { return Ok(std::mem::take(&mut self.root)) };
        let removed = find_mut(&mut self.root, parents).and_then(|parent| match &mut parent.value {
            Value::Map(map) => map.remove(last),
            Value::List(items) => index(last).filter(|at| *at < items.len()).map(|at| items.remove(at)),
            _ => None,
        });
        removed.ok_or_else(|| path.missing())
    }

    fn replace(&mut self, path: &Pointer, value: Node) -> Result<(), Cause> {
        path.check_depth(&value)?;
        *find_mut(&mut self.root, &path.tokens).ok_or_else(|| path.missing())? = value;
        Ok(())
    }

    fn test(&self, path: &Pointer, expected: &Node) -> Result<(), Cause> {
        let in_a_map = || path.tokens.split_last().and_then(|(_, parents)| find(&self.root, parents)?.as_map());
        let passes = match find(&self.root, &path.tokens) {
            Some(found) => found == expected,
            None => expected.is_null() && in_a_map().is_some(),
        };
        if passes { Ok(()) } else { Err(Cause::TestFailed(path.text.to_owned())) }
    }

    fn relocate(&mut self, from: &Pointer, to: &Pointer) -> Result<(), Cause> {
        if to.tokens.len() > from.tokens.len() && to.tokens.starts_with(&from.tokens) {
            return Err(Cause::MovedIntoItself(from.text.to_owned()));
        }
        let value = self.remove(from)?;
        self.add(to, value)
    }

    fn copy(&mut self, from: &Pointer, to: &Pointer) -> Result<(), Cause> {
        let value = find(&self.root, &from.tokens).ok_or_else(|| from.missing())?.clone();
        self.copied += size(&value);
        if self.copied > MAX_COPIED_VALUES { Err(Cause::TooLarge) } else { self.add(to, value) }
    }
}

struct Pointer<'a> {
    text: &'a str,
    tokens: Vec<String>,
}

impl<'a> Pointer<'a> {
    fn parse(text: &'a str) -> Result<Self, Cause> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(Cause::BadPointer(text.to_owned()));
        }
        let tokens = text.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect();
        Ok(Self { text, tokens })
    }

    fn missing(&self) -> Cause {
        Cause::Missing(self.text.to_owned())
    }

    fn check_depth(&self, value: &Node) -> Result<(), Cause> {
        if self.tokens.len() + depth(value) > MAX_DEPTH { Err(Cause::TooLarge) } else { Ok(()) }
    }
}

fn index(token: &str) -> Option<usize> {
    token.parse().ok().filter(|index: &usize| index.to_string() == token)
}

fn find<'a>(root: &'a Node, tokens: &[String]) -> Option<&'a Node> {
    tokens.iter().try_fold(root, |node, token| match &node.value {
        Value::List(items) => items.get(index(token)?),
        _ => node.get(token),
    })
}

fn find_mut<'a>(root: &'a mut Node, tokens: &[String]) -> Option<&'a mut Node> {
    tokens.iter().try_fold(root, |node, token| match &mut node.value {
        Value::List(items) => items.make_mut().get_mut(index(token)?),
        Value::Map(map) => map.get_mut(token),
        _ => None,
    })
}

fn children(node: &Node) -> impl Iterator<Item = &Node> {
    node.items_at(&[]).iter().chain(node.entries_at(&[]).map(|(_, value)| value))
}

fn size(node: &Node) -> usize {
    1 + children(node).map(size).sum::<usize>()
}

fn depth(node: &Node) -> usize {
    1 + children(node).map(depth).max().unwrap_or(0)
}
