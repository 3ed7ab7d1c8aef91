-- include _order
local function log_info()
  local log = {added = 0, length = 0, deleted = '0-0', last = '0-0'}
  if call('EXISTS', events) == 0 then return log end
  local names = {['entries-added'] = 'added', length = 'length',
    ['max-deleted-entry-id'] = 'deleted', ['last-generated-id'] = 'last'}
  local info = call('XINFO', 'STREAM', events)
  local has_count = false
  for i = 1, #info, 2 do
    if names[info[i]] then log[names[info[i]]] = info[i + 1] end
    has_count = has_count or info[i] == 'entries-added'
    if info[i] == 'first-entry' and info[i + 1] then log.first = info[i + 1][1] end
  end
  if not has_count then error({err = 'ERR streamnb needs Redis 7.0 or newer, or Valkey'}) end
  return log
end

local function next_after(cursor)
  local entry = call('XRANGE', events, '(' .. cursor, '+', 'COUNT', 1)[1]
  return entry and entry[1]
end

-- Whether reading on from a cursor, which has consumed that many entries, misses nothing.
local function diagnose(cursor, consumed)
  if #call('XRANGE', events, cursor, cursor) == 1 then return 'intact' end
  local log = log_info()
  if log.first and before(log.first, cursor) then
    return before(log.deleted, cursor) and 'diverged' or 'intact'
  end
  local removed = log.added - log.length
  if removed == tonumber(consumed) then return 'intact' end
  return removed > tonumber(consumed) and 'trimmed' or 'replaced'
end
