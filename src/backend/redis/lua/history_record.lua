-- Records the history with its leaps, unless another connection has.

if not is_recorded then
  redis.call('HSET', meta, 'format', format, 'history', history, 'sequence', digits(sequence), 'floor', digits(floor))
end
