-- Removes dead letters by id, and gives how many there were.
-- include _dead
local removed = 0
for _, id in ipairs(ARGV) do
  local letter = call('XRANGE', dead, id, id)[1]
  if letter then
    remove_letter(letter)
    removed = removed + 1
  end
end
return removed
