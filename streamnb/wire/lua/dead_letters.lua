-- Files dead letters once, however many replicas meet their entries. Arguments: lineage, most
-- letters, most bytes, then each letter's source, number within that, field, value and reason.
-- include _owned
-- include _order
local dead = prefix .. 'dead'
local stored = call('HMGET', meta, 'dead_through', 'dead_number', 'dead_bytes')
local through = stored[1] or '0-0'
local number = tonumber(stored[2]) or math.huge
local length = call('XLEN', dead)
local size = length > 0 and tonumber(stored[3]) or 0
local dropped = 0
local is_new = false
for i = 4, #ARGV, 5 do
  local source, place, field, value, reason = unpack(ARGV, i, i + 4)
  is_new = is_new or before(through, source) or (source == through and tonumber(place) > number)
  if is_new then
    call('XADD', dead, '*', field, value, 'reason', reason, 'source', source)
    length = length + 1
    size = size + #value
  end
end
if not is_new then return 1 end
while length > tonumber(ARGV[2]) or (length > 1 and size > tonumber(ARGV[3])) do
  size = size - #call('XRANGE', dead, '-', '+', 'COUNT', 1)[1][2][2]
  length = length - 1
  dropped = dropped + 1
  call('XTRIM', dead, 'MAXLEN', length)
end
call('HSET', meta, 'dead_through', ARGV[#ARGV - 4], 'dead_number', ARGV[#ARGV - 3], 'dead_bytes', size)
call('HINCRBY', meta, 'dead_dropped', dropped)
return 1
