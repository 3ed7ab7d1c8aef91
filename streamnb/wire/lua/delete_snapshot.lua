-- Removes the snapshot with this id from the history, and gives whether there was one.
-- include _clock
-- include _order
-- include _parts
-- include _when_full
local id = ARGV[1]
if call('ZREM', prefix .. 'history', id) == 0 then return 0 end
call('HDEL', prefix .. 'snapshots', id, id .. ':about')
local deleted = (call('HGET', meta, 'deleted_snapshots') or ' ') .. id .. ' '
call('HSET', meta, 'deleted_snapshots', deleted:sub(-1000))
sweep()
return 1
