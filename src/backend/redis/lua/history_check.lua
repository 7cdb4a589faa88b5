-- Returns nothing if the history is recorded, and otherwise the floor that recording it would set.

if not is_recorded then return floor end
