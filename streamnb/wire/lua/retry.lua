-- Moves dead letters, by id, back to the stream that they came from. Gives how many moved.
-- include _order
-- include _dead
local moved = 0
local streams = {json = events, jsonl = events, arrow = events, label = prefix .. 'labels'}

local function is_superseded(message, source) -- Whether its id has had another label since.
  local read, label = pcall(cjson.decode, message)
  local id = read and type(label) == 'table' and label.id
  local history = type(id) == 'string' and call('HGET', prefix .. 'labelled', id)
  return history and before(source, ('\n' .. history):match('\n(%d+%-%d+) [^\n]*\n$'))
end

for _, id in ipairs(ARGV) do
  local letter = call('XRANGE', dead, id, id)[1]
  local field = letter and letter[2][1]
  local value = letter and letter[2][2]
  if streams[field] then
    if field ~= 'label' or not is_superseded(value, letter[2][6]) then
      call('XADD', streams[field], '*', field == 'label' and 'json' or field, value)
      moved = moved + 1
    end
    remove_letter(letter)
  end
end
return moved
