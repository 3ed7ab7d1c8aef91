-- Appends a batch of a file, if it follows on from what was fed, and notes how far the file has come.
-- Arguments: file, its progress before and after, then the entry's fields.
local feeds = prefix .. 'feeds'
local file, progress_before, progress_after = unpack(ARGV, 1, 3)
local fed = call('HGET', feeds, file) or ''
if fed ~= progress_before then return fed == progress_after and 'already' or 'overtaken' end
local position = call('XADD', events, '*', unpack(ARGV, 4))
call('HSET', feeds, file, progress_after)
return position
