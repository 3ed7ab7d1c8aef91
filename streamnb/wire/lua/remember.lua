-- Keeps predictions that have ids, then replies. Arguments: the most bytes that they may take,
-- whether waiting ones give way to new ones, the number of arguments that follow for that (each
-- prediction's request entry, id and record), then those of `reply`.
-- include _late
-- include _when_full
local budget = tonumber(ARGV[1])
local give_way = ARGV[2] == '1'
local last = ARGV[3] + 3
local used = account(0)
local added = 0
local dropped = 0

local function make_room(bytes) -- Far past the budget, it shrinks only as fast as new ones come.
  local goal = math.max(budget - bytes, used + added - 2 * bytes)
  while used + added > goal do
    local oldest = call('ZRANGE', labelled_since, 0, 0)[1] or give_way and call('ZRANGE', waiting_since, 0, 0)[1]
    if not oldest then return false end
    erase(oldest)
    used = account(0)
    dropped = dropped + 1
  end
  return true
end

for i = 4, last, 3 do
  local entry = ARGV[i]
  local id = ARGV[i + 1]
  -- A labelled row must stay as it was learned, or a correction would subtract another.
  if #call('XRANGE', prefix .. 'requests', entry, entry) == 1 and call('HEXISTS', labelled, id) == 0 then
    local bytes = cost(id, ARGV[i + 2])
    if bytes <= budget and make_room(bytes) then
      added = added + bytes - cost(id, call('HGET', predictions, id))
      call('HSET', predictions, id, ARGV[i + 2])
      call('ZADD', waiting_since, whole(now), id)
      local label = call('HGET', early, id)
      if label then
        call('HDEL', early, id)
        call('ZREM', early_since, id)
        log_label(id, label)
      end
    else
      dropped = dropped + 1
    end
  end
end
account(added)
if dropped > 0 then call('HINCRBY', meta, 'predictions_dropped', dropped) end
local ARGV = {unpack(ARGV, last + 1)}
-- include reply
