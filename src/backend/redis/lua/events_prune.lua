-- Deletes a channel's events up to a seq, and replies with how many.

local name = take()
local id, pruned, last, leaps = span_of(name)
local fields = {}
for place = pruned + 1, place_of(take_number(), last, leaps) do fields[#fields + 1] = field(id, place) end
if #fields > 0 then
  spread('HDEL', events, fields, 1, #fields)
  redis.call('HSET', spans, name, cmsgpack.pack(id, pruned + #fields, last, leaps))
end
return committed({#fields})
