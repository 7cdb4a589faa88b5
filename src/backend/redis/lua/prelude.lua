-- Begins every script. Numbers are doubles here, so all that are worked on stay below 2^53,
-- and tokens stay strings.

local meta, receipts = KEYS[1], KEYS[2]
local format = ARGV[1]
-- Set only on a connection whose history the server has refused to record. See `history.lua`.
local unrecorded_floor = tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local taken = 2

local function take()
  taken = taken + 1
  return ARGV[taken]
end

local function take_number()
  return tonumber(take())
end

-- Every number that is given to a command goes through this. Redis 7.2.0 to 7.2.4 would write 2000000000 as 2e+9,
-- which no command takes for an integer.
local function digits(number)
  return string.format('%.0f', number)
end

-- Passes over a counted list of items of `width` arguments, and returns its first and last index.
local function take_list(width)
  local length = take_number() * width
  taken = taken + length
  return taken - length + 1, taken
end

-- Calls a command on part of a list, in pieces that `unpack` can manage. The size is even, to keep pairs whole.
local function spread(command, key, list, first, last, each_reply)
  for from = first, last, 1000 do
    local reply = redis.call(command, key, unpack(list, from, math.min(from + 999, last)))
    if each_reply then each_reply(reply) end
  end
end

-- The values of these fields, with `false` for those that are missing.
local function get_all(key, list, first, last)
  local values, count = {}, 0
  spread('HMGET', key, list, first, last, function(reply)
    for i = 1, #reply do values[count + i] = reply[i] end
    count = count + #reply
  end)
  return values
end

-- An error to return if the keys have been flushed or upgraded since this connection greeted them.
local function changed_format()
  local stored = redis.call('HGET', meta, 'format')
  -- Keys that the server has refused to create read as empty.
  if not stored and unrecorded_floor then return end
  if stored ~= format then
    return redis.error_reply('REOPEN the keys were flushed or changed format')
  end
end
