-- Stores a checkpoint and trims the log to the one before, which stays as the fallback.
-- include _clock
-- include _log
-- include _parts
-- include _when_full
local serial, origin, lineage, position, consumed, folded_bytes, mark, room, summary, size, data = unpack(ARGV)
local old = call('HMGET', meta, 'serial', 'lineage', 'position', 'consumed', 'sent', 'damaged', 'snapshot_parts')
local token, forked = claim(data, 'stored'), old[2] ~= lineage
if not token or (old[1] or '0') ~= serial or tonumber(call('GET', prefix .. 'deleted') or 0) >= tonumber(origin)
    or diagnose(position, consumed) ~= 'intact' or (not forked and tonumber(consumed) < tonumber(old[4])) then
  sweep()
  return 0
end
local snapshot, previous = prefix .. 'snapshot', prefix .. 'previous'
local fallback, fallback_consumed, fallback_token = old[3], old[4], old[7] or ''
if forked or old[6] == '1' or call('EXISTS', snapshot) == 0 then
  call('SET', previous, data)
  fallback, fallback_consumed, fallback_token = position, consumed, token
else
  call('RENAME', snapshot, previous)
end
call('SET', snapshot, data)
if not next_after(position) then mark = old[5] or 0 end
call('HSET', meta, 'serial', whole(serial + 1), 'origin', origin, 'lineage', lineage,
  'position', position, 'consumed', consumed, 'fallback_consumed', fallback_consumed,
  'folded_bytes', folded_bytes, 'mark', mark, 'room', room, 'summary', summary,
  'time', whole(now), 'size', size, 'damaged', 0, 'fallback', fallback,
  'snapshot_parts', token, 'previous_parts', fallback_token)
call('XTRIM', events, 'MINID', fallback)
sweep()
return 1
