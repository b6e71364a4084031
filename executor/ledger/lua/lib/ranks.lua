-- How priorities are written in the scores of sorted sets. Rank 0 is for rollbacks, and 1 to 4 for urgent to low.

-- A rank times this, plus a serial number or a time, sorts by priority and then by age.
local RANK = 1e13
local LOWEST_RANK = 4

-- The terms on which a priority may send although higher ones fill the broker's queue: it has been passed over for too
-- long, or its Tasks are in the middle of a stage. Both are also parts of keys and fields.
local AGED, IN_STAGE = 'aged', 'in_stage'
-- A runnable Task in the middle of a stage has a score up to this one. All others have a time as their score.
local LAST_IN_STAGE_SCORE = -1
