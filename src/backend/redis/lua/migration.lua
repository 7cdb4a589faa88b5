-- Begins the scripts that use the keys of format 1.

local reopen = changed_format()
if reopen then return reopen end

local old_records, old_cells, old_index, old_tallies, old_waiters = KEYS[11], KEYS[12], KEYS[13], KEYS[14], KEYS[15]
