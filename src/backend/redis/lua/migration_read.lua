-- Reads bundles or texts by their keys, or the first cells of a range.

local what = take()
if what == 'bundles' then return get_all(old_records, ARGV, take_list(1)) end
if what == 'texts' then return get_all(old_cells, ARGV, take_list(1)) end

local from, to, most_cells, most_bytes = '[' .. take(), '(' .. take(), take(), take_number()
local found, bytes = {}, 0
for _, key in ipairs(redis.call('ZRANGE', old_index, from, to, 'BYLEX', 'LIMIT', '0', most_cells)) do
  -- A cell that is missing reads as one that is damaged.
  local value = redis.call('HGET', old_cells, key) or ''
  found[#found + 1] = key
  found[#found + 1] = value
  bytes = bytes + #value
  if bytes >= most_bytes then break end
end
return found
