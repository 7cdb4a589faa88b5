-- What the task scripts share. `backend/remote/tasks/mod.rs` explains reservations, locks and gates.
local bundles, values, order, counters = KEYS[3], KEYS[4], KEYS[5], KEYS[6]
local lanes, feed, reservations, locks = KEYS[7], KEYS[8], KEYS[9], KEYS[10]
local me = take()

-- Calls `each` with what every other unit has in `reservations` or in `locks`, unless that has lapsed.
local function for_others(key, each)
  local all = redis.call('HGETALL', key)
  for i = 1, #all, 2 do
    if all[i] ~= me then
      local entry = cmsgpack.unpack(all[i + 1])
      -- The clock may have jumped either way.
      if math.abs(now - entry.at) > entry.hold then redis.call('HDEL', key, all[i]) else each(entry) end
    end
  end
end

local function release()
  redis.call('HDEL', reservations, me)
  redis.call('HDEL', locks, me)
end

-- Whether a unit's entry in `locks` has closed one of these gates, or names one of this list of items.
local function stands_in_the_way(entry, gates, first_item, last_item)
  if bit.band(entry.closes, gates) ~= 0 then return true end
  for i = first_item, last_item do
    if entry.items[ARGV[i]] then return true end
  end
  return false
end

-- A range of the index: its key ends with its last seq, and its value begins with its first id and its length, as
-- varints. See `backend/ordered/range.rs`. A damaged value must not stop a script half way.
local function read_varint(bytes, at)
  local number, scale = 0, 1
  for i = at, at + 7 do
    local byte = bytes:byte(i) or 0
    number, scale = number + byte % 128 * scale, scale * 128
    if byte < 128 then return number, i + 1 end
  end
  return number, at + 8
end

local function varint(number)
  local bytes = ''
  while number >= 128 do
    bytes, number = bytes .. string.char(number % 128 + 128), math.floor(number / 128)
  end
  return bytes .. string.char(number)
end

local function range_key(stem, last)
  return stem .. struct.pack('>I8', last)
end

local function read_range(key, value)
  local last = struct.unpack('>I8', key, #key - 7)
  local id, at = read_varint(value or '', 1)
  local length, rest_at = read_varint(value or '', at)
  local first = last - math.max(length, 1) + 1
  return {stem = key:sub(1, -9), first = first, last = last, id = id, rest = (value or ''):sub(rest_at)}
end

-- The key and the value of the part of a range from one seq to another.
local function part_of(range, first, last)
  return range_key(range.stem, last), varint(range.id + first - range.first) .. varint(last - first + 1) .. range.rest
end
