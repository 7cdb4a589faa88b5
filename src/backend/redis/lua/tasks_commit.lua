-- Checks that what a unit read still stands, and applies its writes. Replies with 1.

local me, token, seen_edit, seen_version, only_adds = take(), take(), take(), take(), take() == '1'
local absent_from, absent_to = take_list(1)
local puts_from, puts_to = take_list(2)

local function any_exists(list, first, last)
  for _, value in ipairs(get_all(cells, list, first, last)) do
    if value then return true end
  end
end

local put_keys = {}
for i = puts_from, puts_to, 2 do put_keys[#put_keys + 1] = ARGV[i] end
only_adds = only_adds and not any_exists(put_keys, 1, #put_keys)

if holder and holder ~= me and (bars == 'all' or not only_adds) then return {} end
if edit ~= seen_edit and not only_adds then return {} end
if version ~= seen_version and any_exists(ARGV, absent_from, absent_to) then return {} end

spread('HSET', cells, ARGV, puts_from, puts_to)
local members = {}
for i, key in ipairs(put_keys) do members[2 * i - 1], members[2 * i] = '0', key end
spread('ZADD', index, members, 1, #members)

local deletes_from, deletes_to = take_list(1)
spread('HDEL', cells, ARGV, deletes_from, deletes_to)
spread('ZREM', index, ARGV, deletes_from, deletes_to)

-- Whole bundles, and then those that keep the frames of their other slots. See `backend/ordered/bundle.rs`.
spread('HSET', records, ARGV, take_list(2))
spread('HDEL', records, ARGV, take_list(1))
for _ = 1, take_number() do
  local bundle, slots, frames = take(), take(), {take()}
  local old, at = redis.call('HGET', records, bundle) or '', 1
  while at + 4 <= #old do
    local slot, length = struct.unpack('<c1I4', old, at)
    if not slots:find(slot, 1, true) then frames[#frames + 1] = old:sub(at, at + 4 + length) end
    at = at + 5 + length
  end
  local new = table.concat(frames)
  if new == '' then redis.call('HDEL', records, bundle) else redis.call('HSET', records, bundle, new) end
end

-- The counters of a kind go with its last task. The last of them is no count of a state.
for _ = 1, take_number() do
  local kind, added = take(), take()
  local layout = '<' .. string.rep('d', #added / 8)
  local sum, is_empty = {struct.unpack(layout, added)}, true
  local old = redis.call('HGET', counters, kind)
  old = old and #old == #added and {struct.unpack(layout, old)} or {}
  for i = 1, #added / 8 do
    sum[i] = sum[i] + (old[i] or 0)
    is_empty = is_empty and (sum[i] == 0 or i == #added / 8)
  end
  if is_empty then
    redis.call('HDEL', counters, kind)
  else
    redis.call('HSET', counters, kind, struct.pack(layout, unpack(sum)))
  end
end

-- Reserving does not reach the file or the replicas, so the sequence is written again here.
redis.call('HSET', meta, 'version', token, 'edit', only_adds and edit or token, 'sequence', state[6])
if state[3] == me then redis.call('HDEL', meta, 'holder') end
announce()
return committed({1})
