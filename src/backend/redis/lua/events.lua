-- The keys that the event scripts share. An event's field is its channel's number and its seq,
-- and its value is its time and its JSON.

local spans, names, events = KEYS[3], KEYS[4], KEYS[5]

-- The channel's number, if it was ever appended to, the last seq that was pruned, and its last seq.
local function span_of(name)
  local span = redis.call('HGET', spans, name)
  if span then return cmsgpack.unpack(span) end
  return false, 0, 0
end

local function field(id, seq)
  return struct.pack('>I4d', id, seq)
end
