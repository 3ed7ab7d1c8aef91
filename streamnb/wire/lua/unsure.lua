-- One page of the predictions that wait for a label. Arguments: the rank to stop before, and the
-- page's size. Gives the next such rank, then each id with the gap between its two likeliest classes.
-- Pages go from the newest down, so that none is skipped when others are labelled meanwhile.
local waiting_since = prefix .. 'waiting_since'
local stop = math.min(tonumber(ARGV[1]), call('ZCARD', waiting_since))
local start = math.max(stop - tonumber(ARGV[2]), 0)
local found = {start}
for _, id in ipairs(stop > 0 and call('ZRANGE', waiting_since, start, stop - 1) or {}) do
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
