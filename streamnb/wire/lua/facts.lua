-- The model's bookkeeping at one instant, as seen from a cursor (by default the checkpoint's).
-- include _clock
-- include _log
local cursor = ARGV[1] or call('HGET', meta, 'position') or '0-0'
local consumed = ARGV[2] or call('HGET', meta, 'consumed') or 0
local log = log_info()
local newest = call('ZREVRANGE', prefix .. 'history', 0, 0, 'WITHSCORES')[2]
return {
  whole(now), call('HGETALL', meta), call('HGETALL', prefix .. 'workers'),
  call('GET', prefix .. 'deleted') or '0', diagnose(cursor, consumed),
  log.added, log.length, log.last, next_after(cursor) or '', whole(tonumber(newest) or 0),
}
