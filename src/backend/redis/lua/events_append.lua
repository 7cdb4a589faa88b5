-- Appends batches of events, and replies with the last seq of each.

local time, last_seqs = struct.pack('<d', now), {}
for batch = 1, take_number() do
  local name = take()
  local id, pruned, last, leaps = span_of(name)
  add_due_leap(last, leaps)
  if not id then
    id = redis.call('HINCRBY', meta, 'channels', '1')
    redis.call('ZADD', names, '0', name)
  end
  local fields = {}
  for i = 1, take_number() do
    last = last + 1
    fields[2 * i - 1], fields[2 * i] = field(id, last), time .. take()
  end
  spread('HSET', events, fields, 1, #fields)
  redis.call('HSET', spans, name, cmsgpack.pack(id, pruned, last, leaps))
  last_seqs[batch] = seq_at(last, leaps)
end
announce()
return committed(last_seqs)
