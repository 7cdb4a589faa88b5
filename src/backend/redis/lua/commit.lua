-- Begins every commit. An empty reply says that it was turned down, with nothing written.

local reopen = changed_format()
if reopen then return reopen end

local session, number, channel, voice = take(), take_number(), take(), take()
local receipt = redis.call('HGET', receipts, session)
if receipt and cmsgpack.unpack(receipt) >= number then return {} end

local function committed(reply)
  redis.call('HSET', receipts, session, cmsgpack.pack(number, now, reply))
  return reply
end

local function announce()
  redis.call('PUBLISH', channel, voice)
end
