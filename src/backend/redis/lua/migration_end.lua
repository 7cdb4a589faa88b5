-- If all is copied, deletes a part of the old keys. When none is left, it sets the new format and replies with 1.

local values, order = KEYS[4], KEYS[5]
local progress, finished, new_format = take(), take(), take()
-- The cell's stamp follows its value.
if (redis.call('HGET', values, progress) or ''):sub(1, -9) ~= finished then return 0 end

for _, key in ipairs({old_records, old_cells, old_tallies, old_waiters}) do
  local fields = redis.call('HRANDFIELD', key, '2000')
  spread('HDEL', key, fields, 1, #fields)
end
local members = redis.call('ZRANGE', old_index, '0', '1999')
spread('ZREM', old_index, members, 1, #members)
if redis.call('EXISTS', old_records, old_cells, old_index, old_tallies) > 0 then return 0 end

redis.call('HDEL', values, progress)
redis.call('ZREM', order, progress)
redis.call('HSET', meta, 'format', new_format)
return 1
