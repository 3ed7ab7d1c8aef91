-- Removes the dead letters of entries after a checkpoint, which a later release will fold anew and
-- may accept. Arguments: lineage, the checkpoint's position.
-- include _owned
-- include _order
-- include _dead
local position = ARGV[2]
while true do
  local letter = call('XREVRANGE', dead, '+', '-', 'COUNT', 1)[1]
  if not letter or not before(position, letter[2][6]) then break end
  remove_letter(letter)
end
if before(position, call('HGET', meta, 'dead_through') or '0-0') then
  call('HSET', meta, 'dead_through', position)
  call('HDEL', meta, 'dead_number')
end
return 1
