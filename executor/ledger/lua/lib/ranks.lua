-- How priorities are written in the scores of sorted sets.

-- A priority's rank times this, plus a serial number, sorts by priority and then by age.
local RANK = 1e13
local LOWEST_RANK = 4
