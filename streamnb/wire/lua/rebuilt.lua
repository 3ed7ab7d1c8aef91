-- Appends a rebuilt model, with the entries that it lacks in Redis's own protocol, unless they are
-- too many. Arguments: lineage, the position that it has reached, its snapshot, then more fields.
-- include _clock
-- include _order
-- include _parts
local lineage, reached, value, _, producer, _, seq = unpack(ARGV, 1, 7)
local stamp = producer .. ':' .. seq
local last_stamp, last_position, present = unpack(call('HMGET', meta, 'changed_by', 'changed_at', 'lineage'))
if last_stamp == stamp then return last_position end
local is_in_log = reached == '0-0' or #call('XRANGE', events, reached, reached) == 1
if present ~= lineage or not is_in_log then return 'behind' end

local tail = {}
local size = 0
repeat
  local page = call('XRANGE', events, '(' .. reached, '+', 'COUNT', 16)
  for _, entry in ipairs(page) do
    local fields = entry[2]
    if fields[1] == 'reset' or fields[1] == 'restore' or fields[1] == 'rebuilt' then return 'replaced' end
    reached = entry[1]
    tail[#tail + 1] = '*2\r\n$' .. #reached .. '\r\n' .. reached .. '\r\n*' .. #fields .. '\r\n'
    for _, field in ipairs(fields) do
      tail[#tail + 1] = '$' .. #field .. '\r\n' .. field .. '\r\n'
      size = size + #field + 20
    end
  end
  if size > 8000000 then return 'behind' end
until #page < 16

if not claim(value, 'restore') then return 'behind' end
local position = call('XADD', events, '*', 'rebuilt', value, 'tail', table.concat(tail), unpack(ARGV, 4))
claim(value, 'log ' .. position)
call('HSET', meta, 'changed_by', stamp, 'changed_at', position)
-- The entry at a worker's cursor stays in the log, and should not be a whole model.
call('XADD', events, '*', 'note', '{}')
return position
