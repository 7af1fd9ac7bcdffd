-- Finds out whether the store has lost writes. This file runs as the first part of commit.lua's
-- script, and witness.go explains the method.

-- How long a gateway's mark is kept after it was set, and how often it is renewed, in microseconds.
local KEEP, RENEW = 86400e6, 600e6

-- question is the gateway's id (8 bytes), the mark (8) and the version (8) that it saw last, the
-- times of the latest loss (8) and of the latest accepted loss (8) that it knows of, and 1 if
-- this commit must not be lost (1).
-- Returns the gateway's mark, the version, those two times, and 1 if something is missing.
local function witness(state, marks, question, now)
  local id, seenMark, seenVersion, lost, accepted, matters = struct.unpack('>c8I8I8I8I8B', question)
  local stored = redis.call('GET', state) or string.rep('\0', 24)
  local version, storedLost, storedAccepted = struct.unpack('>I8I8I8', stored)
  local mark = tonumber(redis.call('ZMSCORE', marks, id)[1]) or 0
  lost, accepted = math.max(lost, storedLost), math.max(accepted, storedAccepted)

  if mark == 0 then
    -- A gateway that has just woken from sleep has an old time. Whoever pruned its mark left a newer one.
    now = math.max(now, tonumber(redis.call('ZRANGE', marks, '-1', '-1', 'WITHSCORES')[2]) or 0)
    local gone = redis.call('ZRANGEBYSCORE', marks, '-inf', string.format('%d', now - KEEP), 'LIMIT', '0', '64')
    if #gone > 0 then redis.call('ZREM', marks, unpack(gone)) end
  end
  local missing = version < seenVersion or mark < seenMark and (mark > 0 or seenMark > now - KEEP)
  -- A loss that was found after the gateway set its mark is the same loss.
  if missing and lost < seenMark then lost = math.max(now, seenMark + 1) end

  if matters == 1 or missing or mark <= lost or mark < now - RENEW then
    mark = math.max(now, mark + 1, seenMark + 1, lost + 1)
    redis.call('ZADD', marks, string.format('%d', mark), id)
  end
  local updated = struct.pack('>I8I8I8', version + matters, lost, accepted)
  if updated ~= stored then redis.call('SET', state, updated) end
  return struct.pack('>I8', mark) .. updated .. (missing and '\1' or '\0')
end

