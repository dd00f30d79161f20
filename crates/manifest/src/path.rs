//! The address of a field inside an object.

use std::fmt;

use crate::{Node, Position, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Field(Text),
    Index(usize),
    /// The item of a keyed list whose key fields have these values.
    Key(Vec<(Text, Node)>),
    /// The member of a set.
    Member(Node),
}

impl Segment {
    fn find<'a>(&self, parent: &'a Node) -> Option<&'a Node> {
        match self {
            Self::Field(name) => parent.get(name),
            _ => parent.as_list()?.get(self.index_in(parent)?),
        }
    }

    fn find_mut<'a>(&self, parent: &'a mut Node) -> Option<&'a mut Node> {
        match self {
            Self::Field(name) => parent.get_mut(name),
            _ => self.index_in(parent).and_then(|index| parent.as_list_mut()?.make_mut().get_mut(index)),
        }
    }

    fn index_in(&self, list: &Node) -> Option<usize> {
        let items = list.as_list()?;
        match self {
            Self::Field(_) => None,
            Self::Index(index) => (*index < items.len()).then_some(*index),
            Self::Member(member) => items.iter().position(|item| item == member),
            Self::Key(fields) => {
                let stated = |item: &Node| fields.iter().all(|(name, value)| item.get(name) == Some(value));
                // A manifest may leave out a key field that has a default. A port's protocol is then TCP.
                let is_default = |name: &Text, value: &Node| name != "protocol" || value.as_str() == Some("TCP");
                let implied = |item: &Node| {
                    fields
                        .iter()
                        .all(|(name, value)| item.get(name).map_or(is_default(name, value), |own| own == value))
                        && fields.iter().any(|(name, _)| item.get(name).is_some())
                };
                items.iter().position(stated).or_else(|| items.iter().position(implied))
            }
        }
    }
}

/// Prints as `spec.containers[api].env[MODE].value` or `metadata.labels["app.kubernetes.io/name"]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    pub fn of(fields: &[&str]) -> Self {
        Self(fields.iter().map(|field| Segment::Field((*field).into())).collect())
    }

    pub fn join(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub fn starts_with(&self, fields: &[&str]) -> bool {
        self.0.len() >= fields.len()
            && self
                .0
                .iter()
                .zip(fields)
                .all(|(segment, field)| matches!(segment, Segment::Field(name) if name == field))
    }

    pub fn find<'a>(&self, root: &'a Node) -> Option<&'a Node> {
        self.0.iter().try_fold(root, |node, segment| segment.find(node))
    }

    pub fn find_mut<'a>(&self, root: &'a mut Node) -> Option<&'a mut Node> {
        self.0.iter().try_fold(root, |node, segment| segment.find_mut(node))
    }

    pub fn remove_from(&self, root: &mut Node) -> Option<Node> {
        let (last, parents) = self.0.split_last()?;
        let parent = parents.iter().try_fold(root, |node, segment| segment.find_mut(node))?;
        match last {
            Segment::Field(name) => parent.as_map_mut()?.remove(name),
            _ => last.index_in(parent).and_then(|index| Some(parent.as_list_mut()?.remove(index))),
        }
    }

    /// Where the field was written, or else its nearest parent that was.
    pub fn position_in(&self, root: &Node) -> Option<Position> {
        let mut node = root;
        let mut position = root.position;
        for segment in &self.0 {
            let Some(child) = segment.find(node) else { break };
            node = child;
            position = child.position.or(position);
        }
        position
    }
}

fn write_bare(f: &mut fmt::Formatter<'_>, node: &Node) -> fmt::Result {
    match node.as_str() {
        Some(text) => f.write_str(text),
        None => f.write_str(&node.to_json()),
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-$".contains(c));
        for (depth, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(name) if !is_word(name) => write!(f, "[{}]", Node::from(name.clone()).to_json())?,
                Segment::Field(name) if depth == 0 => f.write_str(name)?,
                Segment::Field(name) => write!(f, ".{name}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Member(member) => {
                    f.write_str("[")?;
                    write_bare(f, member)?;
                    f.write_str("]")?;
                }
                Segment::Key(fields) => {
                    for (n, (_, value)) in fields.iter().enumerate() {
                        f.write_str(if n == 0 { "[" } else { "/" })?;
                        write_bare(f, value)?;
                    }
                    f.write_str("]")?;
                }
            }
        }
        Ok(())
    }
}
