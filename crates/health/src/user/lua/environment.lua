-- Makes the globals of a health script. A script can reach only what this returns, and the methods of strings.
--
-- Invariant: no function written in C that is handed out can run long. One that could is written here instead, where
-- the hook counts its instructions.

local native = ...

local MOST_UNPACKED = 10000
local LONGEST_DATE_FORMAT = 1000

local function pick(library, names)
  local picked = {}
  for name in string.gmatch(names, "%S+") do
    picked[name] = library[name]
  end
  return picked
end

local function expect_table(value, name)
  if type(value) ~= "table" then
    error("bad argument #1 to '" .. name .. "' (table expected, got " .. type(value) .. ")", 3)
  end
end

-- Where a whole number is wanted, Argo CD's Lua cuts a fraction off, and this one would refuse it.
local function whole(value)
  if math.type(value) == "float" then
    return math.tointeger((math.modf(value))) or value
  end
  return value
end

local env = pick(_G, "assert error ipairs next pairs rawequal rawget rawlen rawset tonumber tostring type")
env._G = env
env._VERSION = "Lua 5.1"

function env.select(position, ...)
  return select(whole(position), ...)
end

-- A script that was debugged with `print` must run all the same.
function env.print() end

-- Errors ---------------------------------------------------------------------------------------------------------------

-- The error of a function written in Rust is no string, and scripts expect one.
local function with_plain_error(ok, ...)
  if not ok and type((...)) == "userdata" then
    return false, (native.match(tostring((...)), "^[^\n]*"))
  end
  return ok, ...
end

function env.pcall(...)
  return with_plain_error(pcall(...))
end

local function handled(handler, ok, ...)
  if ok then
    return true, ...
  end
  return false, (select(2, env.pcall(handler, (...))))
end

-- Lua's own calls the handler where the error was raised. For the hook's error that is a place where no hook fires.
function env.xpcall(body, handler, ...)
  return handled(handler, env.pcall(body, ...))
end

-- Metatables -----------------------------------------------------------------------------------------------------------

-- `__gc`, `__close` and `__mode` cause work that the hook does not see, and they could be added to a metatable at any
-- time. So a table gets a private copy, with only these and `__index`.
local METAMETHODS = {
  "__newindex", "__call", "__tostring", "__len", "__concat", "__eq", "__lt", "__le",
  "__add", "__sub", "__mul", "__div", "__mod", "__pow", "__unm",
}

function env.setmetatable(subject, metatable)
  expect_table(subject, "setmetatable")
  if metatable == nil then
    return setmetatable(subject, nil)
  end
  local copy = { original = metatable }
  for _, name in ipairs(METAMETHODS) do
    copy[name] = rawget(metatable, name)
  end
  -- It is common to set `__index` after the metatable is in use.
  function copy.__index(_, key)
    local index = rawget(metatable, "__index")
    if type(index) == "function" then
      return index(subject, key)
    elseif index ~= nil then
      return index[key]
    end
  end
  return setmetatable(subject, copy)
end

function env.getmetatable(subject)
  local copy = type(subject) == "table" and getmetatable(subject)
  return copy and copy.original or nil
end

-- Tables ---------------------------------------------------------------------------------------------------------------

-- A table can claim any length, so Lua's own functions get only lists that have been counted out here.

env.table = { pack = table.pack }

function env.table.getn(list)
  expect_table(list, "getn")
  return #list
end

function env.table.maxn(list)
  local highest = 0
  for key in next, list do
    if type(key) == "number" and key > highest then
      highest = key
    end
  end
  return highest
end

function env.table.move(from, first, last, start, to)
  expect_table(from, "move")
  to = to or from
  if to == from and start > first then
    for offset = last - first, 0, -1 do
      to[start + offset] = from[first + offset]
    end
  else
    for offset = 0, last - first do
      to[start + offset] = from[first + offset]
    end
  end
  return to
end
local move = env.table.move

function env.table.insert(list, ...)
  expect_table(list, "insert")
  if select("#", ...) < 2 then
    list[#list + 1] = ...
    return
  end
  local position, value = ...
  position = whole(position)
  move(list, position, #list, position + 1)
  list[position] = value
end

function env.table.remove(list, position)
  expect_table(list, "remove")
  local last = #list
  position = whole(position) or last
  if position < 1 or position > last then
    return nil
  end
  local removed = list[position]
  move(list, position + 1, last, position)
  list[last] = nil
  return removed
end

function env.table.concat(list, separator, first, last)
  expect_table(list, "concat")
  first = whole(first) or 1
  last = whole(last) or #list
  return table.concat(move(list, first, last, 1, {}), separator, 1, last - first + 1)
end

function env.table.unpack(list, first, last)
  expect_table(list, "unpack")
  first = whole(first) or 1
  last = whole(last) or #list
  if last - first >= MOST_UNPACKED then
    error("too many results to unpack", 2)
  end
  return table.unpack(move(list, first, last, 1, {}), 1, last - first + 1)
end
env.unpack = env.table.unpack

function env.table.sort(list, comes_before)
  expect_table(list, "sort")
  local count = #list
  local sorted = move(list, 1, count, 1, {})
  table.sort(sorted, function(a, b)
    if comes_before then
      return comes_before(a, b)
    end
    return a < b
  end)
  move(sorted, 1, count, 1, list)
end

-- Strings --------------------------------------------------------------------------------------------------------------

env.string = pick(string, "len lower reverse upper")
env.string.find = native.find
env.string.match = native.match
env.string.gmatch = native.gmatch
env.string.gfind = native.gmatch
env.string.gsub = native.gsub

function env.string.sub(text, first, last)
  return string.sub(text, whole(first), whole(last))
end

function env.string.byte(text, first, last)
  return string.byte(text, whole(first), whole(last))
end

function env.string.char(...)
  local codes = table.pack(...)
  for index = 1, codes.n do
    codes[index] = whole(codes[index])
  end
  return string.char(table.unpack(codes, 1, codes.n))
end

-- Memory bounds any other repetition.
function env.string.rep(text, count, separator)
  if text == "" and (separator or "") == "" then
    return ""
  end
  return string.rep(text, whole(count), separator)
end

-- Argo CD's Lua formats as Go does: it knows `%v`, and no value is an error for any conversion.
function env.string.format(format, ...)
  local values = table.pack(...)
  local index = 0
  local function convert(flags, conversion)
    if conversion == "%" then
      return "%"
    end
    index = index + 1
    local value = values[index]
    if native.find("cdioxX", conversion, 1, true) then
      value = whole(value)
    end
    local fits, text = pcall(string.format, "%" .. flags .. (conversion == "v" and "s" or conversion), value)
    return fits and text or tostring(value)
  end
  return (native.gsub(format, "%%([-+ #%d.]*)(.)", convert))
end

getmetatable("").__index = env.string

-- Numbers and time -----------------------------------------------------------------------------------------------------

env.math = pick(math, "abs acos asin atan ceil cos deg exp floor fmod huge log max min modf pi rad random sin sqrt tan")
env.math.randomseed = math.randomseed
env.math.mod = math.fmod

function env.math.pow(base, exponent)
  return base ^ exponent
end

function env.math.log10(number)
  return math.log(number, 10)
end

-- Times are in UTC, so that a verdict does not depend on the machine.
env.os = {}

function env.os.time(date)
  if date == nil then
    return native.now()
  end
  local seconds = (date.hour or 12) * 3600 + (date.min or 0) * 60 + (date.sec or 0)
  return native.time_of(whole(date.year), whole(date.month), whole(date.day), whole(seconds))
end

function env.os.date(format, time)
  format = native.match(format or "%c", "^!?(.*)")
  if #format > LONGEST_DATE_FORMAT then
    error("the format of the date is too long", 2)
  end
  return os.date("!" .. format, whole(time))
end

function env.os.difftime(later, earlier)
  return later - earlier
end

local LIBRARIES = pick(env, "math os string table")

function env.require(name)
  return LIBRARIES[name] or error("a health script can require only math, os, string and table", 2)
end

return env
