-- Runs a script's work for each item of a batch. See ledger/batcher.py.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/hash_cache.lua

-- After this many ms, the remaining items are left for the next call.
local BATCH_MILLIS = 10

-- From ARGV[3] on, each item has `width` arguments: its input as JSON, and then texts that need no decoding.
-- Returns what `handle` gives for each item that was reached, or {'failed', message} for one that raised an error.
local function for_each_item(width, handle)
  local function run(at)
    return handle(cjson.decode(ARGV[at]), unpack(ARGV, at + 1, at + width - 1))
  end
  if #ARGV == 2 + width then return {run(3)} end

  return with_hash_cache(function()
    local answers = {}
    for at = 3, #ARGV, width do
      local succeeded, answer = pcall(run, at)
      answers[#answers + 1] = succeeded and answer or {'failed', message_of(answer)}
      if read_clock() - now >= BATCH_MILLIS then break end
    end
    return answers
  end)
end
