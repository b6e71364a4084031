-- Start limit: a fresh Task starts only once its wave is open. Tasks are numbered wave by wave.

local WAVE_RULE = {kind = 'wave'}

function WAVE_RULE.limit(plan)
  return plan.open_until
end
