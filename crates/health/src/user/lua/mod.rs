//! Argo CD's health scripts, each run in a new interpreter that can reach nothing but its object.
//!
//! A hook spends the budget as instructions run. It does not fire inside a function written in C, so a script gets no
//! such function that can run long: `environment.lua` wraps or replaces them, and `strings` matches the patterns.

mod escapes;
mod pattern;
mod strings;

use std::sync::LazyLock;

use jiff::civil::date;
use jiff::{Span, Timestamp};
use mlua::chunk::ChunkMode;
use mlua::{Error, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, Table, VmState};
use windlass_manifest::{Node, Object, Value};

use super::limits;
use super::rule::{Code, Fault};
use crate::health::{Health, Status};

const LONGEST_SCRIPT: usize = 256 << 10;
const LONGEST_MESSAGE: usize = 64 << 10;
const MEMORY_BYTES: usize = 16 << 20;
const INSTRUCTIONS_PER_HOOK: u32 = 100;
/// What Lua's messages call the script, as in `script:3: attempt to index a nil value`.
const SCRIPT: &str = "script";
const LIBRARY: &str = "library";
const STATUSES: [Status; 6] =
    [Status::Healthy, Status::Progressing, Status::Degraded, Status::Suspended, Status::Missing, Status::Unknown];

static ENVIRONMENT: LazyLock<Result<Vec<u8>, String>> =
    LazyLock::new(|| to_bytecode(LIBRARY, include_bytes!("environment.lua")).map_err(|why| why.to_string()));

pub(super) struct Program {
    code: Code,
    bytecode: Vec<u8>,
}

impl Program {
    pub fn compile(code: &Code) -> Result<Self, Fault> {
        if code.text.len() > LONGEST_SCRIPT {
            return Err(code.fault(None, format!("the script is longer than {} KiB", LONGEST_SCRIPT >> 10)));
        }
        let bytecode = to_bytecode(SCRIPT, &escapes::rewrite(&code.text)).map_err(|error| fault(code, &error))?;
        Ok(Self { code: code.clone(), bytecode })
    }

    /// The script's verdict. It is `None` if the script returns nothing, nil or an empty table.
    pub fn run(&self, live: &Object) -> Result<Option<Health>, Fault> {
        self.run_in_new_interpreter(live).map_err(|error| fault(&self.code, &error))
    }

    fn run_in_new_interpreter(&self, live: &Object) -> mlua::Result<Option<Health>> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::OS, LuaOptions::default())?;
        let globals = environment(&lua)?;
        globals.raw_set("obj", to_lua(&lua, live)?)?;
        let chunk = lua.load(&self.bytecode).set_mode(ChunkMode::Binary).set_environment(globals);
        let script = chunk.into_function()?;

        lua.set_memory_limit(lua.used_memory() + MEMORY_BYTES)?;
        spend_on_instructions(&lua)?;
        let mut results: MultiValue = script.call(())?;
        // Of several results, Argo CD takes the last.
        match results.pop_back() {
            None | Some(mlua::Value::Nil) => Ok(None),
            Some(mlua::Value::Table(result)) => verdict(&result),
            Some(other) => Err(Error::runtime(format!("it must return a table, and returned a {}", other.type_name()))),
        }
    }
}

fn to_bytecode(name: &str, source: &[u8]) -> mlua::Result<Vec<u8>> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::default())?;
    lua.set_memory_limit(MEMORY_BYTES)?;
    // Bytecode is not checked when it is loaded, so a script must be text.
    let function = lua.load(source).set_name(format!("={name}")).set_mode(ChunkMode::Text).into_function()?;
    Ok(function.dump(false))
}

/// Makes the table of a script's globals.
fn environment(lua: &Lua) -> mlua::Result<Table> {
    let native = strings::functions(lua)?;
    native.raw_set("now", lua.create_function(|_, ()| Ok(Timestamp::now().as_second()))?)?;
    let time_of = |_: &Lua, (year, month, day, seconds)| {
        seconds_since_epoch(year, month, day, seconds).ok_or_else(|| Error::runtime("the time is out of range"))
    };
    native.raw_set("time_of", lua.create_function(time_of)?)?;
    let bytecode = ENVIRONMENT.as_ref().map_err(Error::runtime)?;
    lua.load(bytecode).set_mode(ChunkMode::Binary).call(native)
}

/// Reads a date as one in UTC. A month or a day past its range runs over into the next.
fn seconds_since_epoch(year: i16, month: i32, day: i32, seconds: i64) -> Option<i64> {
    let months = Span::new().try_months((i64::from(year) - 1970) * 12 + i64::from(month) - 1).ok()?;
    let epoch = date(1970, 1, 1);
    let start_of_month = epoch.checked_add(months).ok()?.duration_since(epoch).as_secs();
    (start_of_month + (i64::from(day) - 1) * 86_400).checked_add(seconds)
}

fn spend_on_instructions(lua: &Lua) -> mlua::Result<()> {
    lua.set_global_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_HOOK), |lua, _| {
        let Err(stop) = limits::spend(INSTRUCTIONS_PER_HOOK as usize) else { return Ok(VmState::Continue) };
        // From now on every instruction fails, so a script that catches the error cannot go on.
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(1), move |_, _| Err(Error::runtime(stop)))?;
        Err(Error::runtime(stop))
    })
}

/// Whole numbers become integers, which print without a fraction as they do in Argo CD.
fn to_lua(lua: &Lua, node: &Node) -> mlua::Result<mlua::Value> {
    Ok(match &node.value {
        Value::Null => mlua::Value::Nil,
        Value::Bool(flag) => mlua::Value::Boolean(*flag),
        Value::Number(number) => number.as_i64().map_or(mlua::Value::Number(number.as_f64()), mlua::Value::Integer),
        Value::String(text) => mlua::Value::String(lua.create_string(text.as_str())?),
        Value::List(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            for item in items {
                table.raw_push(to_lua(lua, item)?)?;
            }
            mlua::Value::Table(table)
        }
        Value::Map(map) => {
            let table = lua.create_table_with_capacity(0, map.len())?;
            for (key, value) in map.iter() {
                table.raw_set(key.as_str(), to_lua(lua, value)?)?;
            }
            mlua::Value::Table(table)
        }
    })
}

/// Reads a script's result. It runs none of the script's code, and looks into no table but this one.
fn verdict(result: &Table) -> mlua::Result<Option<Health>> {
    if result.is_empty() {
        return Ok(None);
    }
    let message = text_field(result, ["message", "Message"])?.unwrap_or_default();
    let Some(name) = text_field(result, ["status", "Status"])? else {
        return Ok(Some(Status::Unknown.because(format!("the script's result has no `status`. {message}"))));
    };
    match STATUSES.into_iter().find(|status| status.name() == name) {
        Some(status) => Ok(Some(status.because(message))),
        None => Ok(Some(Status::Unknown.because(format!("the script gave `{name}`, which is no status. {message}")))),
    }
}

/// A field that holds a string or a number. Argo CD takes its name with a capital too.
fn text_field(result: &Table, spellings: [&str; 2]) -> mlua::Result<Option<String>> {
    for name in spellings {
        match result.raw_get(name)? {
            mlua::Value::String(text) => return Ok(Some(whole_or_not_at_all(&text.to_string_lossy()))),
            mlua::Value::Integer(number) => return Ok(Some(number.to_string())),
            mlua::Value::Number(number) => return Ok(Some(number.to_string())),
            _ => {}
        }
    }
    Ok(None)
}

/// Bounds a text of a script's. It is not cut, since a part of a secret value could not be redacted.
fn whole_or_not_at_all(text: &str) -> String {
    if text.len() > LONGEST_MESSAGE {
        return format!("(a text of {} KiB, which is too long to show)", text.len() >> 10);
    }
    text.to_owned()
}

/// Takes the script's line from Lua's message, or else from the innermost call in its traceback.
fn fault(code: &Code, error: &Error) -> Fault {
    let whole = error.to_string();
    let line = whole.split(SCRIPT).skip(1).find_map(|rest| rest.strip_prefix(':')?.split_once(':')?.0.parse().ok());

    let mut cause = error;
    while let Error::CallbackError { cause: inner, .. } = cause {
        cause = inner;
    }
    let text = match cause {
        Error::SyntaxError { message, .. } | Error::RuntimeError(message) => message.clone(),
        Error::MemoryError(_) => format!("it needs more than the limit of {} MiB of memory", MEMORY_BYTES >> 20),
        other => other.to_string(),
    };
    let text = text.split("\nstack traceback:").next().unwrap_or_default();
    code.fault(line, whole_or_not_at_all(without_position(text)))
}

fn without_position(message: &str) -> &str {
    let Some((position, rest)) = message.split_once(": ") else { return message };
    match position.split_once(':') {
        Some((SCRIPT | LIBRARY, _)) => rest,
        _ => message,
    }
}
