//! `find`, `match`, `gmatch` and `gsub` of Lua's string library, on a matcher that keeps within the run's budget.

use mlua::{Error, Function, IntoLuaMulti, Lua, LuaString, MultiValue, Result, Table, Value};

use super::pattern::{Capture, Match, Pattern, spend};

/// A pattern without any of these is plain text to `find`.
const SPECIAL_BYTES: &[u8] = b"^$*+?.([%-";

pub(super) fn functions(lua: &Lua) -> Result<Table> {
    lua.create_table_from([
        ("find", lua.create_function(find)?),
        ("match", lua.create_function(first_match)?),
        ("gmatch", lua.create_function(all_matches)?),
        ("gsub", lua.create_function(replace)?),
    ])
}

fn find(lua: &Lua, (subject, pattern, start, plain): (LuaString, LuaString, Option<f64>, bool)) -> Result<MultiValue> {
    let subject = subject.as_bytes();
    let pattern = pattern.as_bytes();
    let Some(from) = offset(start, subject.len()) else { return Value::Nil.into_lua_multi(lua) };
    spend(pattern.len())?;
    let found = if plain || !pattern.iter().any(|byte| SPECIAL_BYTES.contains(byte)) {
        let index = memchr::memmem::find(&subject[from..], &pattern);
        spend(index.unwrap_or(subject.len() - from) / 16)?;
        index.map(|index| Match { range: from + index..from + index + pattern.len(), captures: Vec::new() })
    } else {
        Pattern::parse(&pattern, true)?.search(&subject, from, None)?
    };
    let Some(found) = found else { return Value::Nil.into_lua_multi(lua) };
    let captures = if found.captures.is_empty() { MultiValue::new() } else { values(lua, &subject, &found)? };
    (found.range.start + 1, found.range.end, captures).into_lua_multi(lua)
}

fn first_match(lua: &Lua, (subject, pattern, start): (LuaString, LuaString, Option<f64>)) -> Result<MultiValue> {
    let subject = subject.as_bytes();
    let Some(from) = offset(start, subject.len()) else { return Value::Nil.into_lua_multi(lua) };
    match Pattern::parse(&pattern.as_bytes(), true)?.search(&subject, from, None)? {
        Some(found) => values(lua, &subject, &found),
        None => Value::Nil.into_lua_multi(lua),
    }
}

fn all_matches(lua: &Lua, (subject, pattern, start): (LuaString, LuaString, Option<f64>)) -> Result<Function> {
    let pattern = Pattern::parse(&pattern.as_bytes(), false)?;
    // The iterator keeps a copy, since a script could fill the few places in which Rust can hold values of Lua.
    let subject = subject.as_bytes().to_vec();
    spend(subject.len())?;
    let mut from = offset(start, subject.len()).unwrap_or(usize::MAX);
    let mut taken_end = None;
    lua.create_function_mut(move |lua, ()| {
        let Some(found) = pattern.search(&subject, from, taken_end)? else { return Ok(MultiValue::new()) };
        from = found.range.end;
        taken_end = Some(from);
        values(lua, &subject, &found)
    })
}

fn replace(lua: &Lua, arguments: (LuaString, LuaString, Value, Option<f64>)) -> Result<(LuaString, i64)> {
    let (subject, pattern, replacement, most) = arguments;
    let subject = subject.as_bytes();
    let pattern = Pattern::parse(&pattern.as_bytes(), true)?;
    let replacement = Replacement::of(lua, replacement)?;

    let mut result = Vec::new();
    let mut count = 0;
    let mut taken_end = None;
    // For Argo CD a negative limit is none.
    while count < most.map(|most| most as i64).filter(|most| *most >= 0).unwrap_or(i64::MAX) {
        let from = taken_end.unwrap_or(0);
        let Some(found) = pattern.search(&subject, from, taken_end)? else { break };
        append(&mut result, &subject[from..found.range.start])?;
        replacement.write(lua, &subject, &found, &mut result)?;
        taken_end = Some(found.range.end);
        count += 1;
        if pattern.is_anchored {
            break;
        }
    }
    append(&mut result, &subject[taken_end.unwrap_or(0)..])?;
    Ok((lua.create_string(result)?, count))
}

/// The third argument of `gsub`.
enum Replacement {
    Template(LuaString),
    Lookup(Table),
    Call(Function),
}

impl Replacement {
    fn of(lua: &Lua, value: Value) -> Result<Self> {
        match value {
            Value::Table(table) => Ok(Self::Lookup(table)),
            Value::Function(function) => Ok(Self::Call(function)),
            other => match lua.coerce_string(other)? {
                Some(template) => Ok(Self::Template(template)),
                None => Err(Error::runtime("bad argument #3 to 'gsub' (string, function or table expected)")),
            },
        }
    }

    fn write(&self, lua: &Lua, subject: &[u8], found: &Match, result: &mut Vec<u8>) -> Result<()> {
        let value: Value = match self {
            Self::Template(template) => return expand(&template.as_bytes(), subject, found, result),
            Self::Lookup(table) => table.get(values(lua, subject, found)?.pop_front())?,
            Self::Call(function) => function.call(values(lua, subject, found)?)?,
        };
        if matches!(value, Value::Nil | Value::Boolean(false)) {
            return append(result, &subject[found.range.clone()]);
        }
        let type_name = value.type_name();
        match lua.coerce_string(value)? {
            Some(text) => append(result, &text.as_bytes()),
            None => Err(Error::runtime(format!("invalid replacement value (a {type_name})"))),
        }
    }
}

/// Writes a replacement in which `%0` stands for the match, and `%1` to `%9` for its captures.
///
/// As in Argo CD, a `%` before anything else stays as it is.
fn expand(mut template: &[u8], subject: &[u8], found: &Match, result: &mut Vec<u8>) -> Result<()> {
    while let Some(percent) = memchr::memchr(b'%', template) {
        spend(1)?;
        append(result, &template[..percent])?;
        match template.get(percent + 1) {
            Some(b'%') => append(result, b"%")?,
            Some(b'0') => append(result, &subject[found.range.clone()])?,
            Some(b'1') if found.captures.is_empty() => append(result, &subject[found.range.clone()])?,
            Some(digit @ b'1'..=b'9') => match found.captures.get(usize::from(digit - b'1')) {
                Some(Capture::Text(range)) => append(result, &subject[range.clone()])?,
                Some(Capture::Position(at)) => append(result, (at + 1).to_string().as_bytes())?,
                None => return Err(Error::runtime("invalid capture index in replacement string")),
            },
            Some(other) => append(result, &[b'%', *other])?,
            None => return append(result, b"%"),
        }
        template = &template[percent + 2..];
    }
    append(result, template)
}

/// The interpreter's limit on memory does not count this buffer, so the budget has to bound it.
fn append(result: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    spend(bytes.len())?;
    result.extend_from_slice(bytes);
    Ok(())
}

/// The captures of a match, or else the whole of it.
fn values(lua: &Lua, subject: &[u8], found: &Match) -> Result<MultiValue> {
    if found.captures.is_empty() {
        return lua.create_string(&subject[found.range.clone()])?.into_lua_multi(lua);
    }
    let mut values = MultiValue::new();
    for capture in &found.captures {
        values.push_back(match capture {
            Capture::Text(range) => Value::String(lua.create_string(&subject[range.clone()])?),
            Capture::Position(at) => Value::Integer(*at as i64 + 1),
        });
    }
    Ok(values)
}

/// The offset of a position that counts from 1, or from the end if it is negative. It is `None` past the end.
///
/// A fraction is cut off, as in Argo CD.
fn offset(position: Option<f64>, length: usize) -> Option<usize> {
    let position = position.map_or(1, |position| position as i64);
    let distance = usize::try_from(position.unsigned_abs()).unwrap_or(usize::MAX);
    let offset = if position < 0 { length.saturating_sub(distance) } else { distance.saturating_sub(1) };
    (offset <= length).then_some(offset)
}
