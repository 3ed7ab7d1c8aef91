local dead = prefix .. 'dead'

local function remove_letter(letter)
  call('XDEL', dead, letter[1])
  call('HINCRBY', meta, 'dead_bytes', 0 - #letter[2][2])
end
