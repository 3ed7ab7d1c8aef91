-- Appends an entry that changes the model. The arguments are its fields.
-- include _clock
-- include _order
-- include _parts
local kind, value, _, producer, _, seq = unpack(ARGV, 1, 6)
local stamp = producer .. ':' .. seq
local last_stamp, last_position = unpack(call('HMGET', meta, 'changed_by', 'changed_at'))
if last_stamp == stamp then return last_position end -- A retry must not forget files fed since.
if kind ~= 'restore' then
-- include _when_full
elseif not claim(value, 'restore') then
  return redis.error_reply('ERR Redis lost parts of the snapshot; restore it again')
end
local position = call('XADD', events, '*', unpack(ARGV))
if kind == 'restore' then claim(value, 'log ' .. position) end
call('HSET', meta, 'changed_by', stamp, 'changed_at', position)
if kind == 'reset' or kind == 'restore' then call('DEL', prefix .. 'feeds') end
-- The entry at a worker's cursor stays in the log, and should not be a whole model.
if kind == 'restore' then call('XADD', events, '*', 'note', '{}') end
return position
