//! Argo CD's scripts.

use super::*;
use crate::Basis;

#[test]
fn results_are_read_as_argo_cd_reads_them() {
    for (text, want, basis) in [
        ("return {status = 'Healthy'}", "Healthy", Basis::UserRule),
        ("return {status = 'Suspended', message = 'a\\n\\27[2Jb'}", "Suspended a\n\x1b[2Jb", Basis::UserRule),
        ("return {Status = 'Missing', Message = 7}", "Missing 7", Basis::UserRule),
        ("return nil, {status = 'Degraded'}", "Degraded", Basis::UserRule),
        ("local t = {status = 'Healthy'} t.message = t return t", "Healthy", Basis::UserRule),
        ("return {status = 'Fine'}", "Unknown the script gave `Fine`, which is no status.", Basis::UserRule),
        ("return {message = 'hm'}", "Unknown the script's result has no `status`. hm", Basis::UserRule),
        (
            "return 'Healthy'",
            "Unknown the rule failed at rules.yaml:10: it must return a table, and returned a string",
            Basis::FailedRule,
        ),
        (
            "\n\nreturn obj.spec.size",
            "Unknown the rule failed at rules.yaml:12: attempt to index a nil value (field 'spec')",
            Basis::FailedRule,
        ),
        (
            "\nlocal found = ('a'):find('[')",
            "Unknown the rule failed at rules.yaml:11: malformed pattern: a `]` is missing",
            Basis::FailedRule,
        ),
    ] {
        let health = judge(script(text), json!({}));
        assert_eq!((shown(&health).as_str(), health.basis), (want, basis), "{text}");
    }
}

#[test]
fn a_script_without_a_verdict_leaves_the_object_to_the_conventions() {
    let status = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    for text in ["", "return nil", "return {}"] {
        assert_eq!(judge(script(text), status.clone()), crate::assess(&database(status.clone())), "{text}");
    }
}

#[test]
fn a_verdict_on_an_earlier_generation_does_not_count() {
    let check = script("return {status = obj.status.say, message = 'why'}");
    for (say, observed, want) in [
        ("Healthy", 2, "Healthy why"),
        ("Healthy", 1, "Progressing waiting for its controller"),
        ("Degraded", 1, "Progressing waiting for its controller, which last said: why"),
        ("Suspended", 1, "Suspended why"),
    ] {
        assert_eq!(shown(&judge(check.clone(), json!({"say": say, "observedGeneration": observed}))), want);
    }
}

#[test]
fn the_libraries_of_argo_cd_are_there() {
    for (text, want) in [
        ("return obj.status.n .. ' ' .. obj.status.ratio .. ' ' .. table.getn(obj.status.list)", "3 0.5 2"),
        ("for i = 1, 3 do if i == 1 then goto next end do return i end ::next:: end", "2"),
        ("return string.format('%d%% %5.1f %s', 200 / 3, 0.25, nil)", "66%   0.2 nil"),
        (
            "local t = {3, 1} table.insert(t, 2) table.insert(t, 1, 9) table.sort(t) return table.concat(t, ',')",
            "1,2,3,9",
        ),
        ("local t = {1, 2, 3} table.sort(t, function(a, b) return a > b end) return table.concat(t, '', 2)", "21"),
        (
            "local t = {1, 2, 3} return table.remove(t, 1) .. table.remove(t) .. #t .. tostring(table.remove({}))",
            "131nil",
        ),
        ("return select('#', unpack({1, 2})) .. math.floor(math.pow(2, 3)) .. table.concat({})", "28"),
        ("return require('os').time({year = '1971', month = '02', day = '01', hour = '00', min = '08'})", "34214880"),
        ("return os.date('!%Y-%m-%d %H', os.time({year = 2030, month = 14, day = 0}))", "2031-01-31 12"),
        ("return os.date('*t', 3600).hour .. tostring(os.time() > 1e9)", "1true"),
        ("print('to nowhere') return select(2, pcall(error, 'caught'))", "caught"),
        (
            "return select(2, xpcall(string.find, string.upper, 'a', '%'))",
            "RUNTIME ERROR: MALFORMED PATTERN: IT ENDS WITH `%`",
        ),
        ("local class = {n = 4} local it = setmetatable({}, class) class.__index = class return it.n", "4"),
        ("local m = {__tostring = function() return 'm' end} return tostring(setmetatable({}, m))", "m"),
        ("return (('a-b'):gsub('-', '%_')) .. (('a'):gsub('a', '5%', -1))", "a%_b5%"),
        ("return ('abcde'):sub(1, 5 / 2) .. ('-'):rep(1.5) .. ('ab'):byte(1.2) .. ('aa'):find('a', 2.5)", "ab-972"),
        (
            "local t = {1, 2, 3} return table.remove(t, 3 / 2) .. select(1.5, unpack(t, 2.5)) .. string.char(65.5)",
            "13A",
        ),
        ("return string.format('%v %d %x %s', true, nil, 255.5)", "true nil ff nil"),
        (r"return '\.\x41\\\'\65\321' .. [=[\.]]']=]", r".x41\'AA\.]]'"),
        ("-- it's\n--[[ \" ]] return \"\\-\"", "-"),
        ("leak = (leak or 0) + 1 return _G.leak", "1"),
    ] {
        let text = format!("return {{status = 'Healthy', message = (function() {text} end)()}}");
        let rules = for_everything(script(&text)).unwrap();
        let live = database(json!({"n": 3, "ratio": 0.5, "list": ["a", "b"]}));
        for _ in 0..2 {
            assert_eq!(shown(&rules.assess(&live)), format!("Healthy {want}"), "{text}");
        }
    }
}

#[test]
fn a_broken_script_is_refused_at_its_line() {
    for (text, line, want) in [
        ("hs = {}\nif then\nreturn hs\n".into(), 11, "unexpected symbol near 'then'"),
        ("if true then\nreturn {}\n".into(), 11, "'end' expected"),
        ("\x1bLuaT".into(), 10, "binary chunk"),
        ("return ".to_owned() + &"{".repeat(10_000), 10, "overflow"),
        ("x = 1\n".repeat(50_000), 10, "longer than 256 KiB"),
    ] {
        let problem = for_everything(script(&text)).unwrap_err();
        assert!(problem.message.contains(want), "{problem}");
        assert_eq!(problem.position.unwrap().line, line, "{problem}");
    }
}
