-- Deletes a channel and these cursors of it, unless it has events. Replies with whether it is gone.

local cursors, name = KEYS[6], take()
local id, pruned, last, leaps = span_of(name)
if pruned < last then return committed({0}) end
if id then
  local removed_seq = tonumber(redis.call('HGET', meta, 'removed_seq')) or 0
  redis.call('HSET', meta, 'removed_seq', digits(math.max(removed_seq, seq_at(last, leaps))))
  redis.call('HDEL', spans, name)
  redis.call('ZREM', names, name)
end
spread('HDEL', cursors, ARGV, take_list(1))
return committed({1})
