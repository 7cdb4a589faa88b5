-- Returns the seqs on either side of each leap that a channel has taken, or will with its next event.

local reopen = changed_format()
if reopen then return reopen end

local _, _, last, leaps = span_of(take())
add_due_leap(last, leaps)
local found = {}
for i, leap in ipairs(leaps) do found[i] = {seq_at(leap[1], leaps), leap[2] + 1} end
return found
