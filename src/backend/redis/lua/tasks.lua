-- The keys and the lock that the task scripts share.

local records, cells, index, counters, waiters = KEYS[3], KEYS[4], KEYS[5], KEYS[6], KEYS[7]
local LOCK_MICROS = 700000

local state = redis.call('HMGET', meta, 'edit', 'version', 'holder', 'renewed', 'bars', 'sequence')
local edit, version, holder, bars = state[1] or '0', state[2] or '0', state[3], state[5]
-- The clock may have jumped either way.
if holder and math.abs(now - state[4]) > LOCK_MICROS then holder = false end
