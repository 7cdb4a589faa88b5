-- Begins every commit. An empty reply says that it was turned down, with nothing written.

local reopen = changed_format()
if reopen then return reopen end

local session, number, channel, sender = take(), take_number(), take(), take()
local receipt = redis.call('HGET', receipts, session)
if receipt and cmsgpack.unpack(receipt) >= number then return {} end

-- Each session leaves one receipt and does this once, so a few at a time keep up with them.
local function delete_old_receipts()
  local sample = redis.call('HRANDFIELD', receipts, '8', 'WITHVALUES')
  for i = 1, #sample, 2 do
    local _, written = cmsgpack.unpack(sample[i + 1])
    if now - written > 3600 * 1000000 then redis.call('HDEL', receipts, sample[i]) end
  end
end

local function committed(reply)
  redis.call('HSET', receipts, session, cmsgpack.pack(number, now, reply))
  if not receipt then delete_old_receipts() end
  return reply
end

local function announce()
  redis.call('PUBLISH', channel, sender)
end
