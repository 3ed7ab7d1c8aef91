-- Adds a snapshot to the bounded history, unless the newest is younger than the given age.
-- Arguments: lineage, snapshots to keep, age in ms, id, description, data.
-- include _owned
-- include _clock
-- include _order
-- include _parts
local _, most_kept, min_age, id, about, data = unpack(ARGV)
local history = prefix .. 'history'
local snapshots = prefix .. 'snapshots'
local newest = tonumber(call('ZREVRANGE', history, 0, 0, 'WITHSCORES')[2]) or 0
local is_too_soon = min_age ~= '0' and now - newest < tonumber(min_age)
if call('ZSCORE', history, id) or is_too_soon then
  claim(data, 'stored') -- Which no checkpoint is, so it goes.
  sweep()
  return 1
end
if not claim(data, 'history ' .. id) then return redis.error_reply('TRYAGAIN parts were lost') end
call('ZADD', history, whole(math.max(now, newest + 1)), id)
call('HSET', snapshots, id, data, id .. ':about', about)
for _, old in ipairs(call('ZRANGE', history, 0, -1 - most_kept)) do
  call('ZREM', history, old)
  call('HDEL', snapshots, old, old .. ':about')
end
sweep()
return 1
