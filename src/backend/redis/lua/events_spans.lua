-- Returns the last pruned seq and the last seq of each of these channels.

local reopen = changed_format()
if reopen then return reopen end

local found = {}
for i = 1, take_number() do
  local _, pruned, last, leaps = span_of(take())
  found[i] = {seq_at(pruned + 1, leaps) - 1, seq_at(last, leaps)}
end
return found
