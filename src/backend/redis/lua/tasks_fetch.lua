-- One round trip of a unit of work: locks, takes ready tasks, draws numbers, and reads.
local reopen = changed_format()
if reopen then return reopen end

-- Nothing written here need outlive the server, so nothing here costs a sync.
redis.set_repl(redis.REPL_NONE)

local hold, since, closes, passes = take_number(), take_number(), take_number(), take_number()
local first_item, last_item = take_list(1)
local is_try, releases = take() == '1', take() == '1'
if releases then release() end

-- Those who wait are served in the order in which they came, so that a distant node gets its turn too.
local has_locks = true
if closes ~= 0 or passes ~= 0 or last_item >= first_item then
  if since == 0 then since = now end
  local ahead = 0
  for_others(locks, function(other)
    local is_before = other.is_held or other.since < since
    if is_before and stands_in_the_way(other, bit.bor(closes, passes), first_item, last_item) then ahead = ahead + 1 end
  end)
  has_locks = ahead == 0
  if has_locks or not is_try then
    local earlier = is_try and redis.call('HGET', locks, me)
    local mine = earlier and cmsgpack.unpack(earlier) or {closes = closes, since = since, items = {}}
    for i = first_item, last_item do mine.items[ARGV[i]] = true end
    -- The longer one has waited, the longer it may take to ask again.
    mine.at, mine.is_held = now, has_locks
    mine.hold = has_locks and hold or math.min(50000 + 2000 * ahead + math.abs(now - since), 700000)
    redis.call('HSET', locks, me, cmsgpack.pack(mine))
    if not has_locks then return {now, ahead, false} end
  end
end

-- By stem, the seqs that other units have reserved: pairs of a first and a last one, in order.
local function read_reservations()
  local by_stem = {}
  for_others(reservations, function(other)
    for i = 1, #other.parts, 3 do
      local stem = other.parts[i]
      by_stem[stem] = by_stem[stem] or {}
      table.insert(by_stem[stem], {other.parts[i + 1], other.parts[i + 2]})
    end
  end)
  for _, reserved in pairs(by_stem) do table.sort(reserved, function(a, b) return a[1] < b[1] end) end
  return by_stem
end

local takes, has_passed_over, taken_bundles = {}, false, {}
local take_count = take_number()
if take_count > 0 then
  local reserved_by_stem, is_listed = read_reservations(), {}
  local earlier = redis.call('HGET', reservations, me)
  local parts = earlier and cmsgpack.unpack(earlier).parts or {}

  -- Reserves up to `wanted` tasks of a range from one seq to another. Returns how many are still wanted.
  local function reserve(range, first, last, wanted, found)
    last = math.min(last, first + wanted - 1)
    if last < first then return wanted end
    found[#found + 1], found[#found + 2] = part_of(range, first, last)
    parts[#parts + 1], parts[#parts + 2], parts[#parts + 3] = range.stem, first, last
    local id = range.id + first - range.first
    for bundle = math.floor(id / 8), math.floor((id + last - first) / 8) do
      if not is_listed[bundle] then taken_bundles[#taken_bundles + 1] = digits(bundle) end
      is_listed[bundle] = true
    end
    return wanted - (last - first + 1)
  end

  for i = 1, take_count do
    local from, to, wanted = '[' .. take(), '(' .. take(), take_number()
    local found, has_met_others, page = {}, false, 4
    while wanted > 0 do
      local keys = redis.call('ZRANGE', order, from, to, 'BYLEX', 'LIMIT', '0', digits(page))
      local stored = get_all(values, keys, 1, #keys)
      for k = 1, #keys do
        if wanted == 0 then break end
        local range = read_range(keys[k], stored[k])
        local free = range.first
        for _, other in ipairs(reserved_by_stem[range.stem] or {}) do
          if other[1] <= range.last and other[2] >= free then
            wanted = reserve(range, free, other[1] - 1, wanted, found)
            free, has_met_others = other[2] + 1, true
          end
        end
        wanted = reserve(range, free, range.last, wanted, found)
      end
      if #keys < page then break end
      from, page = '(' .. keys[page], math.min(page * 4, wanted + 16)
    end
    takes[i] = found
    has_passed_over = has_passed_over or (has_met_others and wanted > 0)
  end
  if #parts > 0 then redis.call('HSET', reservations, me, cmsgpack.pack({at = now, hold = hold, parts = parts})) end
end

local count, sequence = take_number(), 0
if count > 0 then
  -- Unlike HINCRBY, this also reads a sequence that was stored as 2e+9.
  sequence = tonumber(redis.call('HGET', meta, 'sequence')) + count
  redis.call('HSET', meta, 'sequence', digits(sequence))
end

local all_counters = take() == '1' and redis.call('HGETALL', counters) or {}
local some_counters = get_all(counters, ARGV, take_list(1))
local found_bundles = get_all(bundles, ARGV, take_list(1))
local found_values = get_all(values, ARGV, take_list(1))
local found_lanes = get_all(lanes, ARGV, take_list(1))

local walks = {}
for i = 1, take_number() do
  local from, to, backward, limit = '[' .. take(), '(' .. take(), take() == '1', take()
  local keys
  if backward then
    keys = redis.call('ZRANGE', order, to, from, 'BYLEX', 'REV', 'LIMIT', '0', limit)
  else
    keys = redis.call('ZRANGE', order, from, to, 'BYLEX', 'LIMIT', '0', limit)
  end
  walks[i] = {keys, get_all(values, keys, 1, #keys)}
end

local feed_page = {}
if take() == '1' then
  local after, limit, kept = take_number(), take_number(), take_number()
  local ends = redis.call('HGET', feed, 'end')
  local last = ends and struct.unpack('<I8', ends) or 0
  local first, numbers = math.max(after, last - kept) + 1, {}
  for number = first, math.min(last, first + limit - 1) do numbers[#numbers + 1] = digits(number) end
  feed_page = get_all(feed, numbers, 1, #numbers)
  table.insert(feed_page, 1, ends)
end

local taken = {takes, has_passed_over and 1 or 0, taken_bundles, get_all(bundles, taken_bundles, 1, #taken_bundles)}
local read = {all_counters, some_counters, found_bundles, found_values, found_lanes, walks, feed_page}
return {now, has_locks and 0 or 1, {sequence, taken, read}}
