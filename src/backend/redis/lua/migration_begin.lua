-- Shuts the processes of the old format out, unless that is done.

if redis.call('HGET', meta, 'format') == take() then
  redis.call('HSET', meta, 'format', format)
  redis.call('HDEL', meta, 'holder')
end
