-- Keeps the log for an archive, or gives the report of another that is alive. Arguments: lineage, the
-- archive's name, its checkpoint's position, folded bytes and mark, the most bytes to keep, its report.
-- include _owned
-- include _clock
-- include _order
-- include _trim
local _, name, position, bytes, mark, most, report = unpack(ARGV)
local other, seen, their_report = unpack(call('HMGET', meta, 'archive_name', 'archive_seen', 'archive'))
if other and other ~= name and now - seen < 10000 then return their_report end
call('HSET', meta, 'archive_name', name, 'archive_position', position, 'archive_bytes', bytes,
  'archive_mark', mark, 'archive_most', most, 'archive_seen', whole(now), 'archive', report)
trim()
return 1
