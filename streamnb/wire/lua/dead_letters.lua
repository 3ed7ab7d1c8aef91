-- Files dead letters once, however many replicas meet their entries. Arguments: lineage, most
-- letters, most bytes, then each letter's source, number within that, field, value and reason.
-- include _owned
-- include _order
local dead = prefix .. 'dead'
local stored = call('HMGET', meta, 'dead_through', 'dead_number', 'dead_bytes')
local through, number, length = stored[1] or '0-0', tonumber(stored[2]) or math.huge, call('XLEN', dead)
local size, dropped, is_new = length > 0 and tonumber(stored[3]) or 0, 0, false
for i = 4, #ARGV, 5 do
  is_new = is_new or before(through, ARGV[i]) or (ARGV[i] == through and tonumber(ARGV[i + 1]) > number)
  if is_new then
    call('XADD', dead, '*', ARGV[i + 2], ARGV[i + 3], 'reason', ARGV[i + 4], 'source', ARGV[i])
    length, size = length + 1, size + #ARGV[i + 3]
  end
end
if not is_new then return 1 end
while length > tonumber(ARGV[2]) or (length > 1 and size > tonumber(ARGV[3])) do
  size = size - #call('XRANGE', dead, '-', '+', 'COUNT', 1)[1][2][2]
  length, dropped = length - 1, dropped + 1
  call('XTRIM', dead, 'MAXLEN', length)
end
call('HSET', meta, 'dead_through', ARGV[#ARGV - 4], 'dead_number', ARGV[#ARGV - 3], 'dead_bytes', size)
call('HINCRBY', meta, 'dead_dropped', dropped)
return 1
