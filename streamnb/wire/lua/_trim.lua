-- Trims the log to the older checkpoint, or to the archive's if that is further back, and tells
-- producers how far they are ahead of both. It needs _clock and _order.
local function trim()
  local fallback, position, folded, mark, held, held_bytes, held_mark, most, seen = unpack(call('HMGET', meta,
    'fallback', 'position', 'folded_bytes', 'checkpoint_mark',
    'archive_position', 'archive_bytes', 'archive_mark', 'archive_most', 'archive_seen'))
  if not fallback then return end
  if held and folded - held_bytes > tonumber(most) then -- Learning goes on, and the archive has a gap.
    call('HDEL', meta, 'archive_position')
    held = false
  end
  local is_catching_up = held and before(held, position) and now - seen < 10000
  if mark then
    call('HSET', meta, 'mark', is_catching_up and whole(math.min(tonumber(mark), tonumber(held_mark))) or mark)
  end
  call('XTRIM', events, 'MINID', held and before(held, fallback) and held or fallback)
end
