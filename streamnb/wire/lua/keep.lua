-- Adds a snapshot to the bounded history, unless the newest is younger than the given age.
-- Arguments: lineage, snapshots to keep, age in ms, id, description, data.
-- include _owned
-- include _clock
-- include _order
-- include _parts
local history, snapshots, id = prefix .. 'history', prefix .. 'snapshots', ARGV[4]
local newest = tonumber(call('ZREVRANGE', history, 0, 0, 'WITHSCORES')[2]) or 0
if call('ZSCORE', history, id) or (ARGV[3] ~= '0' and now - newest < tonumber(ARGV[3])) then
  claim(ARGV[6], 'stored') -- Which no checkpoint is, so it goes.
  sweep()
  return 1
end
if not claim(ARGV[6], 'history ' .. id) then return redis.error_reply('TRYAGAIN parts were lost') end
call('ZADD', history, whole(math.max(now, newest + 1)), id)
call('HSET', snapshots, id, ARGV[6], id .. ':about', ARGV[5])
for _, old in ipairs(call('ZRANGE', history, 0, -1 - ARGV[2])) do
  call('ZREM', history, old)
  call('HDEL', snapshots, old, old .. ':about')
end
sweep()
return 1
