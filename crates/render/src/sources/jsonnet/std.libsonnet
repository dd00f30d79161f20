// What is added to the interpreter's `std` to make it agree with the reference implementation.
// Within this file, `std` is the one without these amendments.

local characters(it) = if std.isString(it) then std.stringChars(it) else it;
local joined(it) = if std.isArray(it) then std.join('', [c for c in it if std.isString(c) && std.length(c) == 1]) else it;
local same(x) = x;

// See numbers.rs.
local mark = std.native('windlass.markNumbers');
local unmark = std.native('windlass.unmarkNumbers');
local text(it) = if std.isString(it) then it else unmark(std.toString(mark(it)));

local roundHalfUp(n, scale) = if std.abs(n) < 1e15 / scale then std.sign(n) * std.floor(std.abs(n) * scale + 0.5) / scale else n;

local format(str, vals) =
  local fields = std.native('windlass.formatFields')(str);
  local shown(how, value) =
    if how == 'text' then text(value)
    else if std.isNumber(how) && std.isNumber(value) then roundHalfUp(value, std.pow(10, how))
    else value;
  if !std.isString(str) then
    std.format(str, vals)
  else if std.isObject(vals) then
    std.format(str, { [name]: shown(fields.byName[name], vals[name]) for name in std.objectFields(fields.byName) })
  else
    local list = if std.isArray(vals) then vals else [vals];
    std.format(str, [shown(if i < std.length(fields.byPlace) then fields.byPlace[i], list[i]) for i in std.range(0, std.length(list) - 1)]);

{
  // A string stands for its characters.
  foldl(func, arr, init):: std.foldl(func, characters(arr), init),
  foldr(func, arr, init):: std.foldr(func, characters(arr), init),
  sort(arr, keyF=same):: std.sort(characters(arr), keyF),
  uniq(arr, keyF=same):: std.uniq(characters(arr), keyF),
  set(arr, keyF=same):: std.set(characters(arr), keyF),
  setInter(a, b, keyF=same):: std.setInter(characters(a), characters(b), keyF),
  setUnion(a, b, keyF=same):: std.setUnion(characters(a), characters(b), keyF),
  setDiff(a, b, keyF=same):: std.setDiff(characters(a), characters(b), keyF),
  setMember(x, arr, keyF=same):: std.setMember(x, characters(arr), keyF),

  // And the other way round.
  stripChars(str, chars):: std.stripChars(str, joined(chars)),
  lstripChars(str, chars):: std.lstripChars(str, joined(chars)),
  rstripChars(str, chars):: std.rstripChars(str, joined(chars)),

  parseYaml(str):: std.native('windlass.parseYaml')(str),

  toString(a):: text(a),
  format:: format,
  mod(a, b):: if std.isString(a) then format(a, b) else a % b,
  manifestJsonEx(value, indent, newline='\n', key_val_sep=': ')::
    unmark(std.manifestJsonEx(mark(value), indent, newline, key_val_sep)),
  manifestYamlDoc(value, indent_array_in_object=false, quote_keys=true)::
    unmark(std.manifestYamlDoc(mark(value), indent_array_in_object, quote_keys)),
  manifestYamlStream(value, indent_array_in_object=false, c_document_end=true, quote_keys=true)::
    unmark(std.manifestYamlStream(mark(value), indent_array_in_object, c_document_end, quote_keys)),
  manifestTomlEx(value, indent):: unmark(std.manifestTomlEx(mark(value), indent)),
  manifestIni(ini):: unmark(std.manifestIni(mark(ini))),
  manifestPython(v):: unmark(std.manifestPython(mark(v))),
  manifestPythonVars(conf):: unmark(std.manifestPythonVars(mark(conf))),
}
