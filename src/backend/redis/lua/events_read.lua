-- Reads one step of a channel's events after a seq: their JSON, or their ages in microseconds.
-- Returns the seq of the first of them, how many the channel has from there on, and them. A leap ends the step.

local reopen = changed_format()
if reopen then return reopen end

local id, pruned, last, leaps = span_of(take())
local after = math.max(place_of(take_number(), last, leaps), pruned)
local count, bytes, wants_ages = take_number(), take_number(), take() == '1'
for _, leap in ipairs(leaps) do
  if leap[1] > after then count = math.min(count, leap[1] - after) end
end
local found = {}
for i = 1, math.min(math.max(count, 1), last - after) do
  local event = redis.call('HGET', events, field(id, after + i))
  found[i] = wants_ages and math.max(now - struct.unpack('<d', event), 0) or event:sub(9)
  bytes = bytes - (#event - 8)
  if bytes <= 0 then break end
end
return {seq_at(after + 1, leaps), last - after, found}
