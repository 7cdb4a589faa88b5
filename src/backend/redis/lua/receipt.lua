-- Returns the number on a session's receipt, or 0.

local receipt = redis.call('HGET', receipts, take())
return receipt and cmsgpack.unpack(receipt) or 0
