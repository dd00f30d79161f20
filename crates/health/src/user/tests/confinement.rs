//! What a rule cannot do.

use super::*;
use crate::user::limits::{self, Limits};
use crate::user::{cel, lua};
use crate::{Basis, Status};

/// What never ends passes any limit, and a low one keeps the tests quick.
const FEW_STEPS: Limits = Limits { steps: 150_000, ..Limits::TO_RUN };

/// Runs a check, and returns its error. It waits for the interpreter itself, since a rule would give up on one that hangs.
fn error_of(limits: Limits, check: Check) -> String {
    let (sender, receiver) = std::sync::mpsc::channel();
    let outcome = limits::within(limits, move || {
        let live = database(json!({}));
        let outcome = match &check {
            Check::Cel(expressions) => cel::Program::compile(expressions).ok().unwrap().run(&live).map(Some),
            other => lua::Program::compile(other.main_code().unwrap()).ok().unwrap().run(&live),
        };
        sender.send(()).unwrap();
        outcome.map_err(|fault| fault.message)
    });
    receiver.recv_timeout(std::time::Duration::from_secs(60)).expect("the interpreter ends");
    match outcome {
        Ok(Ok(verdict)) => format!("no error, but {verdict:?}"),
        Ok(Err(message)) => message,
        Err(stop) => stop.to_string(),
    }
}

#[test]
fn a_script_reaches_nothing_outside() {
    for name in [
        "io",
        "debug",
        "package",
        "coroutine",
        "load",
        "loadstring",
        "loadfile",
        "dofile",
        "collectgarbage",
        "warn",
        "os.execute",
        "os.getenv",
        "os.exit",
        "os.remove",
        "require('os').exit",
        "string.dump",
        "('').dump",
        "getmetatable('')",
        "getmetatable(_G)",
        "pcall(require, 'io') or nil",
    ] {
        let text = format!("return {{status = 'Healthy', message = type({name})}}");
        assert_eq!(shown(&judge(script(&text), json!({}))), "Healthy nil", "{name}");
    }
}

#[test]
fn a_script_cannot_run_for_ever() {
    let spin = "local function spin() while true do end end";
    let endless =
        "local t = setmetatable({}, {__len = function() return 1 << 60 end, __index = type, __newindex = type})";
    for text in [
        "while true do pcall(spin) end",
        "local function again() while true do pcall(again) end end again()",
        "while true do xpcall(spin, spin) end",
        "pcall(spin) return {status = 'Healthy'}",
        "error(setmetatable({}, {__tostring = spin}))",
        "string.gsub('a', '.', spin)",
        "table.insert(t, 1, 0)",
        "table.remove(t, 1)",
        "table.move({}, 1, 1 << 60, 2)",
        "table.concat({}, '', 1, 1 << 60)",
        "string.find(('a'):rep(60), ('a*'):rep(20) .. 'b')",
        "(('a'):rep(60)):match(('a?'):rep(60) .. ('a'):rep(60) .. 'b')",
        "for _ in (('a'):rep(5000)):gmatch('(.-)(.-)(.-)%1b') do end",
        "while true do pcall(string.gsub, ('('):rep(1e5), '%b()', '') end",
        "string.gsub(('a'):rep(1e5), '.', ('b'):rep(1e5))",
    ] {
        let error = error_of(FEW_STEPS, script(&format!("{spin} {endless}; {text}")));
        assert!(error.contains("ran too long"), "{text}: {error}");
    }
}

#[test]
fn a_script_cannot_exhaust_memory_or_the_stack() {
    for text in [
        "return string.rep('a', 1 << 40)",
        "local s = 'a' while true do s = s .. s end",
        "local s = 'a' while true do s = string.format('%s%s', s, s) end",
        "local t = {} while true do t = {t, t, t, t, t, t, t, t} end",
        "table.sort(setmetatable({}, {__len = function() return 1 << 30 end, __index = type}))",
        "return unpack({}, 1, 1 << 30)",
        "local function down() return 1 + down() end down()",
        "local function down() string.gsub('a', '.', down) end down()",
        "local function down() table.sort({1, 2}, down) end down()",
        "local t = setmetatable({}, {__tostring = function(t) return (tostring(t)) end}) error(t)",
    ] {
        let error = error_of(Limits::TO_RUN, script(text));
        let causes = ["memory", "overflow", "too many", "too large", "ran too long", "error in error handling"];
        assert!(causes.iter().any(|cause| error.contains(cause)), "{text}: {error}");
    }
}

#[test]
fn what_would_run_unseen_by_the_hook_does_not_run() {
    for (text, want) in [
        ("setmetatable({}, {__gc = spin})", "no error"),
        ("string.rep('', 1 << 60)", "no error"),
        ("string.find(('a'):rep(2e6), ('a'):rep(1e6) .. 'b', 1, true)", "no error"),
        ("local m = {} local t = setmetatable({}, m) m.__close = spin local x <close> = t", "non-closable"),
    ] {
        let error = error_of(Limits::TO_RUN, script(&format!("local function spin() while true do end end {text}")));
        assert!(error.contains(want), "{text}: {error}");
    }
}

#[test]
fn an_expression_cannot_run_for_ever_or_exhaust_memory() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let long = format!("'{}'", "a".repeat(1000));
    for text in [
        format!("{ten}.all(a, ").repeat(12) + "true" + &")".repeat(12) + " || true",
        "['aaaaaaaa']".to_owned() + &".map(s, s + s + s + s)".repeat(20) + ".size() > 0",
        "[[1]]".to_owned() + &".map(l, [l, l, l, l])".repeat(20) + ".size() > 0",
        "[{}]".to_owned() + &".map(m, {1: m, 2: m, 3: m})".repeat(25) + ".size() > 0",
        format!("[{long}]") + &".map(s, s.replace('a', s))".repeat(4) + ".size() > 0",
        format!("[{long}]") + &".map(s, s.split('').join(s))".repeat(4) + ".size() > 0",
        "optional.of('aaaaaaaa')".to_owned() + &".optMap(s, s + s + s + s)".repeat(20) + ".hasValue()",
    ] {
        let error = error_of(FEW_STEPS, current(&text));
        assert!(error.contains("ran too long"), "{text}: {error}");
    }
}

#[test]
fn an_object_that_overruns_costs_no_other_its_verdict() {
    // A search for plain text is charged by its length, so this uses up the steps in no time.
    let text =
        "local long = ('a'):rep(obj.status.n) for _ = 1, 3 do long:find(long, 1, true) end return {status = 'Healthy'}";
    let rules = for_everything(script(text)).unwrap();
    for _ in 0..4 {
        assert_eq!(rules.assess(&database(json!({"n": 7_000_000}))).basis, Basis::FailedRule);
    }
    assert_eq!(rules.assess(&database(json!({"n": 100_000}))).status, Status::Healthy);
}
