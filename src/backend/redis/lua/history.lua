-- A restart or a failover begins a new history, which may have forgotten numbers that are in use. This works out how
-- far they must leap. Nothing else is written until the history and its leaps have been recorded.

local history, highest, run = take(), take_number(), take()
local promoted, synced = take() == '1', take() == '1'
local is_recorded = stored[2] == history

local sequence = math.max(tonumber(stored[3]) or 0, highest)
if stored[1] or highest > 0 then sequence = (math.floor(sequence / 1e9) + 2) * 1e9 end

-- Seqs leap too, but people count with them, so only if writes may be missing. The floor is the time in
-- microseconds, which no channel outruns, so that it is also above a floor that was lost with them.
local floor = tonumber(stored[4]) or 0
local whole = highest == 0
if stored[2] then whole = synced or stored[2]:sub(1, #run) == run end
if promoted or not whole then floor = math.max(now, math.max(floor, highest) + 1e9) end
