-- A script, because a Redis that is full refuses even reads inside MULTI.
-- Input: id. Result: see read_plan.
return read_plan(input.id)
