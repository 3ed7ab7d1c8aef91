-- The model's bookkeeping at one instant, as seen from a cursor (by default the checkpoint's).
-- include _clock
-- include _log
local cursor = ARGV[1] or call('HGET', meta, 'position') or '0-0'
local consumed = ARGV[2] or call('HGET', meta, 'consumed') or 0
local log = log_info()
local newest = call('ZREVRANGE', prefix .. 'history', 0, 0, 'WITHSCORES')[2]
local names = {'lineage', 'position', 'consumed', 'origin', 'serial', 'damaged', 'time', 'size', 'sent',
  'folded_bytes', 'fallback_consumed', 'dead_dropped', 'expired', 'remembered', 'predictions_dropped',
  'archive', 'archive_name', 'archive_position', 'archive_seen'}
local fields = {}
for i, value in ipairs(call('HMGET', meta, unpack(names))) do
  fields[2 * i - 1], fields[2 * i] = names[i], value or ''
end
return {
  whole(now), fields, call('HGETALL', prefix .. 'workers'),
  call('GET', prefix .. 'deleted') or '0', diagnose(cursor, consumed),
  log.added, log.length, log.last, next_after(cursor) or '', whole(tonumber(newest) or 0),
  call('ZCARD', prefix .. 'waiting_since'),
}
