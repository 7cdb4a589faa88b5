-- Records the history with its leaps, unless another connection has.

if not is_recorded then
  if not stored[1] then redis.call('HSET', meta, 'format', format) end
  redis.call('HSET', meta, 'history', history, 'sequence', digits(sequence), 'floor', digits(floor))
end
