-- Appends an entry that changes the model. The arguments are its fields.
-- include _clock
-- include _order
-- include _parts
local producer = ARGV[4] .. ':' .. ARGV[6]
local last = call('HMGET', meta, 'changed_by', 'changed_at')
if last[1] == producer then return last[2] end -- A retry must not forget files fed since.
if ARGV[1] ~= 'restore' then
-- include _when_full
elseif not claim(ARGV[2], 'restore') then
  return redis.error_reply('ERR Redis lost parts of the snapshot; restore it again')
end
local position = call('XADD', events, '*', unpack(ARGV))
if ARGV[1] == 'restore' then claim(ARGV[2], 'log ' .. position) end
call('HSET', meta, 'changed_by', producer, 'changed_at', position)
if ARGV[1] == 'reset' or ARGV[1] == 'restore' then call('DEL', prefix .. 'feeds') end
-- The entry at a worker's cursor stays in the log, and should not be a whole model.
if ARGV[1] == 'restore' then call('XADD', events, '*', 'note', '{}') end
return position
