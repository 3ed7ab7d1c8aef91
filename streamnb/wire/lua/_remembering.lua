-- Keeping predictions within their room. It needs _late, and `budget` and `give_way`.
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

-- Keeps a record that another replaces: the id's first, and its latest few. Each has two lines.
local function set_aside(id, record)
  local before = call('HGET', earlier, id)
  local kept = (before or '') .. record .. '\n'
  if select(2, kept:gsub('\n', '')) > 16 then kept = kept:gsub('^([^\n]*\n[^\n]*\n)[^\n]*\n[^\n]*\n', '%1') end
  call('HSET', earlier, id, kept)
  added = added + cost(id, kept) - cost(id, before)
end

local function remember(id, record)
  -- A labelled row must stay as it was learned, or a correction would subtract another.
  if call('HEXISTS', labelled, id) == 1 then return end
  local former = call('HGET', predictions, id)
  local is_resent = former and (former == record or (call('HGET', earlier, id) or ''):find(record, 1, true))
  if is_resent then return end
  local bytes = cost(id, record)
  if bytes > budget or not make_room(bytes) then
    dropped = dropped + 1
    return
  end
  former = former and call('HGET', predictions, id) -- It may just have made room.
  if former then set_aside(id, former) end
  added = added + bytes - cost(id, former)
  call('HSET', predictions, id, record)
  call('ZADD', waiting_since, whole(now), id)
  local label = call('HGET', early, id)
  if label then
    call('HDEL', early, id)
    call('ZREM', early_since, id)
    log_label(id, label)
  end
end

local function settle_account()
  account(added)
  if dropped > 0 then call('HINCRBY', meta, 'predictions_dropped', dropped) end
end
