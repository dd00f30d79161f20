//! Patterns give what Lua's own library gives.

use super::*;

/// A function that shows the result of each use of a pattern, as far as that is no error.
const DESCRIBE: &str = r#"
local function all(...) return table.concat({select('#', ...), tostring((...)), select(2, ...)}, ',') end
local function describe(s, p, start)
  local found = {}
  for a, b in s:gmatch(p) do found[#found + 1] = a .. ':' .. tostring(b) end
  return table.concat({all(s:find(p, start)), all(s:match(p, start)), all(s:find(p, start, true)), table.concat(found, ';'),
    all(s:gsub(p, '<%1%%%0>')), all(s:gsub(p, {a = 1, b = false}, 2)), all(s:gsub(p, function(a, b) return b end))}, '|')
end
"#;

#[test]
fn random_patterns_match_as_in_lua() {
    let singles =
        ["a", "b", ".", "%a", "%d", "%S", "%p", "%(", "[ab]", "[^a]", "[%d-]", "[]a-c]", "[a-]", " ", "]", "^"];
    let others = ["()", "%b()", "%f[%w]", "%f[%W]", "(a*)", "(.-)", "((b)1?)", "(.)%1", "$"];
    let oracle = mlua::Lua::new();
    let describe: mlua::Function = oracle.load(format!("{DESCRIBE} return describe")).eval().unwrap();
    let text = "for _, case in ipairs(obj.status) do
        local got = describe(case[1], case[2], case[3])
        if got ~= case[4] then return {status = 'Degraded', message = all(got, unpack(case))} end
      end
      return {status = 'Healthy'}";
    let rules = for_everything(script(&format!("{DESCRIBE} {text}"))).unwrap();

    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..100 {
        let mut cases = Vec::new();
        for _ in 0..30 {
            let mut pattern = String::from(if random.u8(..6) == 0 { "^" } else { "" });
            for _ in 0..random.usize(..5) {
                if random.u8(..4) == 0 {
                    // A capture that holds a back-reference's target must be the first.
                    let other = random.choice(others).unwrap();
                    pattern += if other.contains("%1") && pattern.contains('(') { "a" } else { other };
                } else {
                    pattern += random.choice(singles).unwrap();
                    pattern += random.choice(["", "", "*", "+", "-", "?"]).unwrap();
                }
            }
            let subject: String = (0..random.usize(..10))
                .map(|_| random.choice("aaabb1 ()-]^".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let start = random.i64(-4..6);
            let want: String = describe.call((subject.as_str(), pattern.as_str(), start)).unwrap();
            cases.push(json!([subject, pattern, start, want]));
        }
        assert_eq!(shown(&rules.assess(&database(cases.into()))), "Healthy");
    }
}

#[test]
fn each_class_has_the_bytes_that_it_has_in_lua() {
    let count = "local counts = {}
      for class in ('acdglpsuwxACDGLPSUWX'):gmatch('.') do
        local sum = 0
        for byte = 0, 255 do if string.char(byte):find('%' .. class) then sum = sum + byte * byte + 1 end end
        counts[#counts + 1] = sum
      end
      return {status = 'Healthy', message = table.concat(counts, ' ')}";
    let oracle = mlua::Lua::new();
    let want: mlua::Table = oracle.load(count).eval().unwrap();
    assert_eq!(judge(script(count), json!({})).message, want.get::<String>("message").unwrap());
}

#[test]
fn a_long_message_can_be_searched() {
    let message = "the volume data-0 is not bound yet: waiting for its provisioner; ".repeat(125);
    for (call, want) in [
        ("find('.*timed out.*')", "nil"),
        ("match('(.-)=(.*)')", "nil"),
        ("match('.*volume.*failed')", "nil"),
        ("match('(%S+) is not (%w+)')", "data-0"),
        ("match('^%s*(.-)%s*$'):len()", "8124"),
        ("gsub('%s+', ''):len()", "6750"),
    ] {
        let text = format!("return {{status = 'Healthy', message = tostring((obj.status.message:{call}))}}");
        assert_eq!(shown(&judge(script(&text), json!({"message": message}))), format!("Healthy {want}"), "{call}");
    }
}
