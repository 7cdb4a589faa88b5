-- One round trip of a unit of work: sees to the lock, reserves numbers, and reads.

local reopen = changed_format()
if reopen then return reopen end

-- Nothing written here need outlive the server, so nothing here costs a sync.
redis.set_repl(redis.REPL_NONE)

local me, action, since = take(), take(), take_number()

-- A waiter that has gone quiet is passed over. The longer it has waited, the longer that takes, so that
-- a distant node gets its turn too.
local function is_quiet(their_since, asked)
  return math.abs(now - asked) > math.min(50000 + math.abs(asked - their_since), 400000)
end

local function is_first_in_line()
  local line, first = redis.call('HGETALL', waiters), true
  for i = 1, #line, 2 do
    local their_since, asked = cmsgpack.unpack(line[i + 1])
    if is_quiet(their_since, asked) then
      redis.call('HDEL', waiters, line[i])
    elseif line[i] ~= me and their_since < since then
      first = false
    end
  end
  return first
end

if action == 'edits' or action == 'all' then
  if since == 0 then since = now end
  if holder ~= me and (holder or not is_first_in_line()) then
    redis.call('HSET', waiters, me, cmsgpack.pack(since, now))
    return {now, false}
  end
  redis.call('HDEL', waiters, me)
  redis.call('HSET', meta, 'holder', me, 'renewed', digits(now), 'bars', action)
elseif state[3] == me and action == 'keep' then
  redis.call('HSET', meta, 'renewed', digits(now))
elseif state[3] == me and action == 'release' then
  redis.call('HDEL', meta, 'holder')
end

local count, sequence = take_number(), 0
if count > 0 then
  -- Unlike HINCRBY, this also reads a sequence that was stored as 2e+9.
  sequence = tonumber(state[6]) + count
  redis.call('HSET', meta, 'sequence', digits(sequence))
end

local all_counters = take() == '1' and redis.call('HGETALL', counters) or {}
local some_counters = get_all(counters, ARGV, take_list(1))
local bundles = get_all(records, ARGV, take_list(1))
local values = get_all(cells, ARGV, take_list(1))

local walks = {}
for i = 1, take_number() do
  local from, to, backward, limit = '[' .. take(), '(' .. take(), take() == '1', take()
  local keys
  if backward then
    keys = redis.call('ZRANGE', index, to, from, 'BYLEX', 'REV', 'LIMIT', '0', limit)
  else
    keys = redis.call('ZRANGE', index, from, to, 'BYLEX', 'LIMIT', '0', limit)
  end
  walks[i] = {keys, get_all(cells, keys, 1, #keys)}
end

return {now, {edit, version, sequence, all_counters, some_counters, bundles, values, walks}}
