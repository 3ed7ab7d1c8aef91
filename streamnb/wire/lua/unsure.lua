-- One page of the predictions that wait for a label. Arguments: the cursor, and the page's size.
-- Gives the next cursor, then each id with the gap between its two likeliest classes.
local page = call('ZSCAN', prefix .. 'waiting_since', ARGV[1], 'COUNT', ARGV[2])
local found = {page[1]}
for i = 1, #page[2], 2 do
  local id = page[2][i]
  local record = call('HGET', prefix .. 'predictions', id)
  if record then
    local first, second = 0, 0
    for _, p in pairs(cjson.decode(record:sub(1, record:find('\n', 1, true) - 1)).proba) do
      if p > first then first, second = p, first elseif p > second then second = p end
    end
    found[#found + 1] = id
    found[#found + 1] = string.format('%.17g', first - second)
  end
end
return found
