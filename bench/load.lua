-- A wrk script. Its arguments are the kind of call, a token, a number that no other
-- run has, and how many bytes to add to a write. Every write has new content.

---@type string, string
local before, after
---@type integer
local count = 0

local ARGUMENTS = '{"order":"ord_@","amount":4200,"currency":"eur","reason":"damaged_in_transit",' ..
  '"customer":{"id":"cus_Qx81","name":"Example Stores Ltd","address":"12 Harbour Road, Dublin 2"},' ..
  '"items":[~{"sku":"GL-204","quantity":2}],"note":"The parcel arrived open, and two glasses cracked"}'
-- Large writes are filled with this item. It is long, so that a body of 10 MB stays within the
-- number of JSON values that rules may read.
local ITEM = '{"sku":"GL-205","quantity":1,"text":"' .. string.rep('A tall glass. ', 12) .. '"},'
local PLACE = string.rep('#', 16)

---@param args string[]
function init(args)
  local kind, token, run, more = args[1], args[2], tonumber(args[3]), tonumber(args[4])
  local headers = {Authorization = 'Bearer ' .. token, ['Content-Type'] = 'application/json'}
  local body = ARGUMENTS:gsub('@', PLACE):gsub('~', string.rep(ITEM, math.floor(more / #ITEM)))
  local whole
  if kind == 'read' then
    whole = wrk.format('GET', '/refunds/re_' .. PLACE, {Authorization = headers.Authorization})
  elseif kind == 'write' then
    whole = wrk.format('POST', '/refunds', headers, body)
  else
    headers.Accept, headers['MCP-Protocol-Version'] = 'application/json, text/event-stream', '2025-06-18'
    whole = wrk.format('POST', '/mcp', headers,
      '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":' .. body .. '}}')
  end
  local at = whole:find(PLACE, 1, true)
  before, after = whole:sub(1, at - 1) .. string.format('r%05dx', run), whole:sub(at + #PLACE)
end

---@return string
function request()
  count = count + 1
  return before .. string.format('%09d', count) .. after
end

---@param summary {requests: integer, duration: integer, errors: table<string, integer>}
---@param latency {percentile: fun(self, percent: number): number}
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('calls: %d microseconds: %d median: %d errors: %d\n',
    summary.requests, summary.duration, latency:percentile(50), e.connect + e.read + e.write + e.status + e.timeout))
end
