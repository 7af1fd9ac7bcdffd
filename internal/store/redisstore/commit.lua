-- Applies the batches of several callers. format.go describes the layout.
--
-- KEYS: the clock, the state and the marks, then the log of each append and the record of each
--   write. Any that follow only declare what the script may touch.
-- ARGV: the question for witness.lua, 1 if the script may touch only declared keys, and the
--   gateway's copy of the store's clock, in microseconds.
--   Then for each batch its numbers of appends and writes, and each of them packed.
--   An append is its position or 0 (8 bytes), then its data.
--   A write is 1 if it is blind (1), the token required (8), the new token (8), TTL in
--   ms (8), the numbers of indexes to leave (4) and to join (4), their names, each
--   after its length (4) and to join before a score (8), and then the value.
--   Tokens stay strings, since Lua's numbers would round them.
-- Returns for each batch an error text, or a list with an item for each write:
-- 1 if it was applied, else the record in its way, '' for none. The answer of witness.lua
-- comes last. If keys have yet to be declared, nothing is applied, and the only item lists them.

local FORMAT, HEADER, ABSENT = 1, 21, string.rep('\0', 8)
local START = '63' -- the end of the first read of a record; 64 bytes usually include its indexes
local NONE = {} -- never changed
local PRUNE = 4 -- expired places removed for each write to an index

-- Begin with a write. A server that cannot take writes then fails here, before anything is
-- applied. This also stops a replica from answering with old data.
redis.call('SET', KEYS[1], '0', 'NX')

local time = redis.call('TIME')
local nowMs = time[1] * 1000 + math.floor(time[2] / 1000) -- the server's wall clock, by which it expires keys
local now = tonumber(ARGV[3])
local clock = tonumber(redis.call('GET', KEYS[1]))

local function tick()
  clock = math.max(clock + 1, now)
  return clock
end

-- Lua's own conversion keeps only 14 digits.
local function digits(n) return string.format('%d', n) end

local keyAt, argAt = 3, 3
local function nextKey() keyAt = keyAt + 1; return KEYS[keyAt] end
local function nextArg() argAt = argAt + 1; return ARGV[argAt] end
local function nextCount() return tonumber(nextArg()) end

-- Returns false if the position is not past the log's end.
local function add(log, position, data)
  local reply = redis.pcall('XADD', log, position .. '-0', 'd', data)
  if type(reply) ~= 'table' then return true end
  if string.find(reply.err, 'equal or smaller', 1, true) then return false end
  error(reply)
end

local function append()
  local log, packed = nextKey(), nextArg()
  local position, data = struct.unpack('>I8', packed), string.sub(packed, 9)
  if position ~= 0 then
    add(log, digits(position), data)
  elseif not add(log, digits(tick()), data) then
    local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', '1')[1][1]
    assert(add(log, digits(string.match(last, '^%d+') + 1), data), 'the log has no positions left')
  end
end

-- Returns a record's token, and the set of the indexes that hold it.
local function load(record)
  local header = redis.call('GETRANGE', record, '0', START)
  if header == '' then return ABSENT, NONE end
  assert(string.byte(header) == FORMAT, 'a record has a newer format: upgrade toolgw')
  local size, held = struct.unpack('>I4', header, HEADER - 3), {}
  if size > 0 then
    if #header < HEADER + size then header = redis.call('GETRANGE', record, '0', HEADER + size - 1) end
    local at, name = HEADER + 1
    while at <= HEADER + size do
      name, at = struct.unpack('>I4c0', header, at)
      held[name] = true
    end
  end
  return string.sub(header, 2, 9), held
end

-- Removes a few expired places, so that an index that is never read does not grow forever.
-- Then makes this shard of the index expire together with its last record. There is nothing to
-- do if none of its records has an expiry, unless changed says that one may just have lost it.
local function settle(places, expiries, changed)
  if not changed and redis.call('ZCOUNT', expiries, '-inf', '(+inf') == 0 then return end
  local expired = redis.call('ZRANGEBYSCORE', expiries, '-inf', '(' .. digits(nowMs), 'LIMIT', '0', PRUNE)
  if #expired > 0 then
    redis.call('ZREM', places, unpack(expired))
    redis.call('ZREM', expiries, unpack(expired))
  end
  local last = redis.call('ZRANGE', expiries, '-1', '-1', 'WITHSCORES')[2]
  if last == 'inf' then
    redis.call('PERSIST', places)
    redis.call('PERSIST', expiries)
  elseif last then
    last = digits(last + 1)
    redis.call('PEXPIREAT', places, last)
    redis.call('PEXPIREAT', expiries, last)
  end
end

-- Updates a record's places, and returns the encoded names of their indexes.
local function place(record, held, leave, join, expiry)
  if next(held) == nil and join == NONE then return '' end
  if held == NONE then held = {} end
  local prefix, key = string.match(record, '^([^}]*}:)r:(.*)$')
  for index in pairs(leave) do
    if held[index] and not join[index] then
      held[index] = nil
      local places, expiries = prefix .. 'i:' .. index, prefix .. 'x:' .. index
      redis.call('ZREM', places, key)
      redis.call('ZREM', expiries, key)
      settle(places, expiries)
    end
  end
  for index in pairs(join) do held[index] = true end
  local names = ''
  for index in pairs(held) do
    local places, expiries = prefix .. 'i:' .. index, prefix .. 'x:' .. index
    if join[index] then redis.call('ZADD', places, join[index], key) end
    settle(places, expiries, redis.call('ZADD', expiries, expiry, key) == 0)
    names = names .. struct.pack('>I4', #index) .. index
  end
  return names
end

local function write()
  local record, packed = nextKey(), nextArg()
  local blind, required, token, ttl, leaves, joins, at = struct.unpack('>Bc8c8I8I4I4', packed)
  local leave, join, index, score = leaves > 0 and {} or NONE, joins > 0 and {} or NONE
  for _ = 1, leaves do
    index, at = struct.unpack('>I4c0', packed, at)
    leave[index] = true
  end
  for _ = 1, joins do
    index, score, at = struct.unpack('>I4c0I8', packed, at)
    join[index] = digits(score)
  end

  local current, held = load(record)
  if current == token then return 1 end
  if blind == 0 and required ~= current then return current ~= ABSENT and redis.call('GET', record) or '' end
  if token == ABSENT then
    place(record, held, held, NONE)
    redis.call('DEL', record)
    return 1
  end

  local expiry = ttl > 0 and digits(nowMs + ttl) or '+inf'
  local names = place(record, held, leave, join, expiry)
  local stored = string.char(FORMAT) .. token .. struct.pack('>I8I4', tick(), #names) .. names .. string.sub(packed, at)
  if ttl > 0 then
    redis.call('SET', record, stored, 'PXAT', expiry)
  else
    redis.call('SET', record, stored)
  end
  return 1
end

local function commit(appends, writes)
  for _ = 1, appends do append() end
  local results = {}
  for i = 1, writes do results[i] = write() end
  return results
end

-- Returns the keys that are not declared, of the indexes that hold the declared records.
local function undeclared()
  local declared, keys = {}, {}
  for _, key in ipairs(KEYS) do declared[key] = true end
  for _, key in ipairs(KEYS) do
    local prefix = string.match(key, '^([^}]*}:)r:')
    if prefix then
      local ok, _, held = pcall(load, key) -- a record that cannot be read fails its own batch later
      for index in pairs(ok and held or NONE) do
        if not declared[prefix .. 'i:' .. index] then
          keys[#keys + 1] = prefix .. 'i:' .. index
          keys[#keys + 1] = prefix .. 'x:' .. index
        end
      end
    end
  end
  return keys
end

local needed = ARGV[2] == '1' and undeclared() or NONE
if #needed > 0 then return {needed} end

local testimony = witness(KEYS[2], KEYS[3], ARGV[1], now)
local answers = {}
while argAt < #ARGV do
  local appends, writes = nextCount(), nextCount()
  local keysEnd, argsEnd = keyAt + appends + writes, argAt + appends + writes
  local ok, answer = pcall(commit, appends, writes)
  if not ok then answer = type(answer) == 'table' and answer.err or tostring(answer) end
  answers[#answers + 1] = answer
  keyAt, argAt = keysEnd, argsEnd
end
-- Always write the clock. A repeated batch changes nothing else, and without a write the WAIT
-- that follows would not wait for the first attempt to be replicated.
redis.call('SET', KEYS[1], digits(clock))
answers[#answers + 1] = testimony
return answers
