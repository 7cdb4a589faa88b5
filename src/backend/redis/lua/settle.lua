-- Returns the reply of a commit that took effect. Any other is made void, and its reply is empty.

local reopen = changed_format()
if reopen then return reopen end

local session, number, reply = take(), take_number(), {}
local receipt = redis.call('HGET', receipts, session)
if receipt then
  local last, _, its_reply = cmsgpack.unpack(receipt)
  -- This very call may have been held up, and overtaken.
  if last > number then return {} end
  if last == number then reply = its_reply end
end
redis.call('HSET', receipts, session, cmsgpack.pack(number, now, reply))
return reply
