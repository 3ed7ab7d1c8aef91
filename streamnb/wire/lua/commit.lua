-- Stores a checkpoint and trims the log to the one before, which stays as the fallback.
-- include _clock
-- include _log
-- include _parts
-- include _trim
-- include _when_full
local serial, origin, lineage, position, consumed, folded_bytes, checkpointed_bytes, room, summary, size, data = unpack(ARGV)
local old_serial, old_lineage, old_position, old_consumed, sent, damaged, old_token =
  unpack(call('HMGET', meta, 'serial', 'lineage', 'position', 'consumed', 'sent', 'damaged', 'snapshot_parts'))
local token = claim(data, 'stored')
local forked = old_lineage ~= lineage

local function may_commit()
  if not token then return false end -- Some of its parts are gone.
  if (old_serial or '0') ~= serial then return false end -- Another replica committed first.
  if tonumber(call('GET', prefix .. 'deleted') or 0) >= tonumber(origin) then return false end
  if diagnose(position, consumed) ~= 'intact' then return false end
  return forked or tonumber(consumed) >= tonumber(old_consumed)
end

if not may_commit() then
  sweep()
  return 0
end
local snapshot = prefix .. 'snapshot'
local previous = prefix .. 'previous'
local fallback = old_position
local fallback_consumed = old_consumed
local fallback_token = old_token or ''
if forked or damaged == '1' or call('EXISTS', snapshot) == 0 then
  call('SET', previous, data)
  fallback = position
  fallback_consumed = consumed
  fallback_token = token
else
  call('RENAME', snapshot, previous)
end
call('SET', snapshot, data)
-- With the whole log covered no batch waits, whatever clients that failed or retried have counted.
if not next_after(position) then checkpointed_bytes = sent or 0 end
call('HSET', meta, 'serial', whole(serial + 1), 'origin', origin, 'lineage', lineage,
  'position', position, 'consumed', consumed, 'fallback_consumed', fallback_consumed,
  'folded_bytes', folded_bytes, 'checkpoint_mark', checkpointed_bytes, 'room', room, 'summary', summary,
  'time', whole(now), 'size', size, 'damaged', 0, 'fallback', fallback,
  'snapshot_parts', token, 'previous_parts', fallback_token)
trim()
sweep()
return 1
