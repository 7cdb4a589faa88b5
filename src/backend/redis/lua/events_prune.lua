-- Deletes a channel's events up to a seq, and replies with how many.

local name = take()
local id, pruned, last = span_of(name)
local fields = {}
for seq = pruned + 1, math.min(take_number(), last) do fields[#fields + 1] = field(id, seq) end
if #fields > 0 then
  spread('HDEL', events, fields, 1, #fields)
  redis.call('HSET', spans, name, cmsgpack.pack(id, pruned + #fields, last))
end
return committed({#fields})
