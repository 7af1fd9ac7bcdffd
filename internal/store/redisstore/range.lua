-- Lists the next places in each shard of an index, and removes the expired ones
-- that it passes.
--
-- KEYS: for each shard, its places and its expiries.
-- ARGV: how many to look at in a shard, 1 for reverse, and the cursor's score
--   and key, which are left out to start at the beginning.
-- Returns for each shard a list of key, score, key, score. It begins with the
-- last place looked at if more may follow, else with '', ''; the rest are live.

local count, reverse, score, key = tonumber(ARGV[1]), ARGV[2] == '1', ARGV[3], ARGV[4]
local range = reverse and 'ZREVRANGE' or 'ZRANGE'
local time = redis.call('TIME')
local nowMs = time[1] * 1000 + math.floor(time[2] / 1000)

-- Lua's own < follows the server's locale, and a sorted set does not.
local function less(a, b)
  for i = 1, math.min(#a, #b) do
    local x, y = string.byte(a, i), string.byte(b, i)
    if x ~= y then return x < y end
  end
  return #a < #b
end

-- Returns the rank of the first place after the cursor, which need not exist.
local function seek(places)
  if not score then return 0 end
  local low
  if reverse then
    low = redis.call('ZCOUNT', places, '(' .. score, '+inf')
  else
    low = redis.call('ZCOUNT', places, '-inf', '(' .. score)
  end
  local high = low + redis.call('ZCOUNT', places, score, score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local tied = redis.call(range, places, middle, middle)[1]
    if reverse and less(tied, key) or not reverse and less(key, tied) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

local function list(places, expiries)
  local first = seek(places)
  local seen = redis.call(range, places, first, first + count - 1, 'WITHSCORES')
  local answer = {'', ''}
  if #seen == 2 * count then answer = {seen[#seen - 1], seen[#seen]} end
  if #seen == 0 then return answer end

  local keys, expired = {}, {}
  for i = 1, #seen / 2 do keys[i] = seen[2 * i - 1] end
  for i, expiry in ipairs(redis.call('ZMSCORE', expiries, unpack(keys))) do
    if expiry and expiry ~= 'inf' and tonumber(expiry) < nowMs then
      expired[#expired + 1] = keys[i]
    else
      answer[#answer + 1] = keys[i]
      answer[#answer + 1] = seen[2 * i]
    end
  end
  if #expired > 0 then -- a server that refuses writes can still list
    redis.pcall('ZREM', places, unpack(expired))
    redis.pcall('ZREM', expiries, unpack(expired))
  end
  return answer
end

local answers = {}
for i = 1, #KEYS, 2 do answers[#answers + 1] = list(KEYS[i], KEYS[i + 1]) end
return answers
