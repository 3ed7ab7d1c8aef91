-- Stops keeping the log for an archive, and gives whether there was one.
-- include _clock
-- include _order
-- include _trim
local had_one = call('HDEL', meta, 'archive_name', 'archive_position', 'archive_bytes', 'archive_mark',
  'archive_most', 'archive_seen', 'archive')
if had_one > 0 then trim() end
return had_one
