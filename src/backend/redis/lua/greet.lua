-- Runs first on each connection. Returns why the keys cannot be used, or nothing.

local history, highest, channel = take(), take_number(), take()
local run, promoted, synced = take(), take() == '1', take() == '1'

-- A script that is refused a command half way is not undone, so each is asked about beforehand.
local needed = {
  'HGET k f', 'HMGET k f', 'HGETALL k', 'HSET k f v', 'HDEL k f', 'HINCRBY k f 1', 'HRANDFIELD k', 'HSTRLEN k f',
  'ZADD k 0 m', 'ZREM k m', 'ZRANGE k 0 0',
}
for _, line in ipairs(needed) do
  local words = {}
  for word in line:gmatch('%S+') do words[#words + 1] = word end
  for _, key in ipairs(KEYS) do
    words[2] = key
    if not redis.acl_check_cmd(unpack(words)) then return 'the user may not run ' .. words[1] .. ' on ' .. key end
  end
end
if not (redis.acl_check_cmd('PUBLISH', channel, '') and redis.acl_check_cmd('SUBSCRIBE', channel)) then
  return 'the user may not PUBLISH and SUBSCRIBE on the channel ' .. channel
end

local stored = redis.call('HMGET', meta, 'format', 'history', 'sequence', 'floor')
if not stored[1] and redis.call('EXISTS', unpack(KEYS)) > 0 then
  return meta .. ' has no format, though keys beside it exist; choose another prefix'
elseif stored[1] and stored[1] ~= format then
  return meta .. ' is in format ' .. stored[1] .. ', and this release reads ' .. format .. '; upgrade taskloom'
end

-- A restart or a failover may have forgotten numbers that are in use, so the sequence leaps past them.
if stored[2] ~= history then
  local sequence = math.max(tonumber(stored[3]) or 0, highest)
  if stored[1] or highest > 0 then sequence = (math.floor(sequence / 1e9) + 2) * 1e9 end
  redis.call('HSET', meta, 'format', format, 'history', history, 'sequence', sequence)

  -- Seqs leap too, but people count with them, so only if writes may be missing. The floor is the time in
  -- microseconds, which no channel outruns, so that it is also above a floor that was lost with them.
  local whole = highest == 0
  if stored[2] then whole = synced or stored[2]:sub(1, #run) == run end
  if promoted or not whole then
    redis.call('HSET', meta, 'floor', math.max(now, math.max(tonumber(stored[4]) or 0, highest) + 1e9))
  end
end

-- Each session leaves one receipt and comes here at least once, so a few at a time keep up with them.
local sample = redis.call('HRANDFIELD', receipts, 8, 'WITHVALUES')
for i = 1, #sample, 2 do
  local _, written = cmsgpack.unpack(sample[i + 1])
  if now - written > 3600 * 1000000 then redis.call('HDEL', receipts, sample[i]) end
end
