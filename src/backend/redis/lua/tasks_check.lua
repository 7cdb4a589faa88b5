-- Turns a commit down unless all that its unit has read still stands, and nobody has locked what it writes.
local news = {is_any = take() == '1', tasks = take_number(), timers = take_number()}
local kinds = take_number()
local first_item, last_item = take_list(1)

redis.set_repl(redis.REPL_NONE)
release()
local is_in_the_way = false
for_others(locks, function(other)
  is_in_the_way = is_in_the_way or (other.is_held and stands_in_the_way(other, kinds, first_item, last_item))
end)
redis.set_repl(redis.REPL_ALL)
if is_in_the_way then return {} end

for _, value in ipairs(get_all(values, ARGV, take_list(1))) do
  if value then return {} end
end
local present = get_all(values, ARGV, take_list(1))
for i = 1, #present do
  local value, ending = present[i], take()
  if not value or value:sub(#value - #ending + 1) ~= ending then return {} end
end

-- Calls `each` with the slot and the bytes of each frame of a bundle. See `backend/ordered/bundle.rs`.
local function for_frames(bundle, each)
  local at = 1
  while at + 4 <= #bundle do
    local slot, length = struct.unpack('<c1I4', bundle, at)
    each(slot, bundle:sub(at, at + 4 + length))
    at = at + 5 + length
  end
end

local function has_frames(bundle, slots, expected)
  local by_slot, found = {}, ''
  for_frames(bundle, function(slot, frame) by_slot[slot] = by_slot[slot] or frame end)
  for i = 1, #slots do found = found .. (by_slot[slots:sub(i, i)] or '') end
  return found == expected
end

-- For each bundle: the slots to check and their frames, and the slots to replace and their new frames.
local first_bundle, last_bundle = take_list(1)
local old_bundles = get_all(bundles, ARGV, first_bundle, last_bundle)
local put_bundles, emptied_bundles = {}, {}
for i = 1, #old_bundles do
  local old, number = old_bundles[i] or '', ARGV[first_bundle + i - 1]
  local checked, expected, replaced, new = take(), take(), take(), take()
  if #checked > 0 and old ~= expected and not has_frames(old, checked, expected) then return {} end
  if #replaced > 0 then
    if #replaced < 8 then
      for_frames(old, function(slot, frame)
        if not replaced:find(slot, 1, true) then new = new .. frame end
      end)
    end
    if new == '' then
      emptied_bundles[#emptied_bundles + 1] = number
    else
      put_bundles[#put_bundles + 1], put_bundles[#put_bundles + 2] = number, new
    end
  end
end
