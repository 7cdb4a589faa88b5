-- Begins the scripts that use the keys of format 1.

local reopen = changed_format()
if reopen then return reopen end

local old_records, old_cells, old_index, old_tallies = KEYS[8], KEYS[9], KEYS[10], KEYS[11]
