-- Reads one step of a channel's events after a seq: their JSON, or their ages in microseconds.
-- Returns the seq before the first of them, the channel's last seq, and them.

local reopen = changed_format()
if reopen then return reopen end

local id, pruned, last = span_of(take())
local after, count, bytes, wants_ages = math.max(take_number(), pruned), take_number(), take_number(), take() == '1'
local found = {}
for i = 1, math.min(math.max(count, 1), last - after) do
  local event = redis.call('HGET', events, field(id, after + i))
  found[i] = wants_ages and math.max(now - struct.unpack('<d', event), 0) or event:sub(9)
  bytes = bytes - (#event - 8)
  if bytes <= 0 then break end
end
return {math.min(after, last), last, found}
