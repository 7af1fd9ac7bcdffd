-- Compares a gateway's copy of the store's clock with the last reading, and leaves a new one.
--
-- KEYS: the reading, which is the store's clock, the server's wall clock and a gateway's wall
--   clock at one moment. All times are in microseconds.
-- ARGV: the gateway's copy of the store's clock, or 0 if it has none yet, and its wall clock.
-- Returns the store's clock and the server's wall clock.

local RECENT = 1500000 -- a running gateway leaves a reading every second

local time = redis.call('TIME')
local server = time[1] * 1000000 + time[2]
local now, wall = tonumber(ARGV[1]), tonumber(ARGV[2])

local last = redis.call('GET', KEYS[1])
if last then
  local lastNow, lastServer, lastWall = struct.unpack('>I8I8I8', last)
  local passed = server - lastServer
  -- Either no gateway has run for a while, or the server's clock has stepped. Count only the time
  -- that both wall clocks have seen pass. If that is too little, things stay young for longer.
  if passed > RECENT then passed = math.min(passed, wall - lastWall) end
  now = math.max(now, lastNow + math.max(passed, 0))
elseif now == 0 then
  now = server -- the first gateway starts the clock
end

redis.pcall('SET', KEYS[1], struct.pack('>I8I8I8', now, server, wall)) -- a server that is full can still tell the time
return {now, server}
