-- Stores a consumer's cursor.

local cursors, consumer, seq = KEYS[6], take(), take()
if seq == '0' then redis.call('HDEL', cursors, consumer) else redis.call('HSET', cursors, consumer, seq) end
return committed({1})
