-- Work for LuaJIT, and its own account of its traces.
local util = require("jit.util")
local json, markdown = require("dkjson"), require("markdown")
local traces = {}

local own, starts = {}, {}
local kept = {} -- a chunk that is collected takes its traces along

-- Notes each trace as its perf map would, from the events of jit.attach() and from jit.util.
local function note(what, number, func, pc)
  if what == "start" then
    local info = util.funcinfo(func, pc)
    local name = (info.source or ""):match("^[@=](.*)") or "(string)"
    starts[number] = name .. ":" .. (info.currentline or 0)
  elseif what == "stop" then
    local code, address = util.tracemc(number)
    own[#own + 1] = ("%x %x TRACE_%d::%s"):format(address, #code, number, starts[number])
  elseif what == "flush" then
    own[#own + 1] = "flush"
  end
end

function traces.keep_account() jit.attach(note, "trace") end
function traces.account() return table.concat(own, "\t") end

-- Two libraries of Debian's, in plain Lua.
function traces.library(rounds)
  local size = 0
  for round = 1, rounds do
    local items, text = {}, {}
    for i = 1, 300 do
      items[i] = {id = i, name = "item \"" .. i .. "\"", tags = {i % 7, i / 8, i % 2 == 0}}
      text[i % 20 + 1] = ("# Part %d\n\nSome *text*, and a [link](#%d).\n\n* a\n* b\n"):format(i, i)
    end
    for _ = 1, 5 do
      size = size + #json.decode(json.encode(items, {indent = true}))
    end
    size = size + #markdown(table.concat(text, "\n"))
  end
  return size
end

-- The same for so many seconds of CPU, which give enough samples on any machine.
function traces.library_for(seconds)
  local deadline = os.clock() + seconds
  repeat traces.library(1) until os.clock() > deadline
end

-- A loop in a new chunk, with more live values than there are registers, and with side exits.
function traces.spin(chunk, rounds)
  local names, steps = {}, {}
  for i = 1, 24 do
    names[i] = "v" .. i
    steps[i] = ("v%d = v%d * 0.5 + v%d * 0.25 + i"):format(i, i, i % 24 + 1)
  end
  local all = table.concat(names, ", ")
  local source = ("local n = ... local %s = %s0\nfor i = 1, n do %s\n"):format(
    all, ("1, "):rep(24), table.concat(steps, " ")
  ) .. "if i % 3 == 0 then v1 = math.sin(v2) end end return " .. table.concat(names, " + ")
  kept[chunk] = assert(loadstring(source, "=" .. chunk))
  return kept[chunk](rounds)
end

-- The value of an expression that may use the functions above.
function traces.answer(line)
  local chunk = assert(loadstring("return " .. line))
  return tostring((setfenv(chunk, setmetatable({}, {__index = function(_, name)
    return traces[name] or _G[name]
  end}))()))
end

return traces
