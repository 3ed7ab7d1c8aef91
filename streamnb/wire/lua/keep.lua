-- Adds a snapshot to the history, unless the newest of its kind is younger than the given age.
-- Each kind has its own places, so that changes cannot push the scheduled ones out.
-- Arguments: lineage, snapshots to keep of a kind, age in ms, id, description, data.
-- include _owned
-- include _clock
-- include _order
-- include _parts
local _, most_kept, min_age, id, about, data = unpack(ARGV)
local history = prefix .. 'history'
local snapshots = prefix .. 'snapshots'

local function kind_of(description)
  return description:match('"reason": "(scheduled)"') or description:match('"reason": "before (upgrade)"') or 'change'
end

local kind = kind_of(about)
local alike = {} -- Oldest first.
for _, other in ipairs(call('ZRANGE', history, 0, -1)) do
  if other ~= id and kind_of(call('HGET', snapshots, other .. ':about') or '') == kind then alike[#alike + 1] = other end
end
local newest = tonumber(call('ZREVRANGE', history, 0, 0, 'WITHSCORES')[2]) or 0
local is_too_soon = min_age ~= '0' and #alike > 0 and now - call('ZSCORE', history, alike[#alike]) < tonumber(min_age)
-- A worker that replays the log makes the same snapshots again.
local was_deleted = (call('HGET', meta, 'deleted_snapshots') or ''):find(' ' .. id .. ' ', 1, true)
local is_known = was_deleted or call('ZSCORE', history, id)
if is_too_soon or (is_known and kind ~= 'upgrade') then
  claim(data, 'stored') -- Which no checkpoint is, so it goes.
  sweep()
  return 1
end
if not claim(data, 'history ' .. id) then return redis.error_reply('TRYAGAIN parts were lost') end
call('ZADD', history, whole(math.max(now, newest + 1)), id)
call('HSET', snapshots, id, data, id .. ':about', about)
for i = 1, #alike + 1 - most_kept do
  call('ZREM', history, alike[i])
  call('HDEL', snapshots, alike[i], alike[i] .. ':about')
end
sweep()
return 1
