-- Begins the scripts that a new connection runs. Returns why the keys cannot be used, if they cannot.

local channel = take()
local known_formats = {[format] = true}
for _ = 1, take_number() do known_formats[take()] = true end

-- A script that is refused a command half way is not undone, so each is asked about beforehand.
local needed = {
  'HGET k f', 'HMGET k f', 'HGETALL k', 'HSET k f v', 'HDEL k f', 'HINCRBY k f 1', 'HRANDFIELD k',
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
elseif stored[1] and not known_formats[stored[1]] then
  return meta .. ' is in format ' .. stored[1] .. ', and this release reads ' .. format .. '; upgrade taskloom'
end
