-- include _clock
local predictions = prefix .. 'predictions'
local earlier = prefix .. 'earlier'
local labelled = prefix .. 'labelled'
local early = prefix .. 'early'
local waiting_since = prefix .. 'waiting_since'
local labelled_since = prefix .. 'labelled_since'
local early_since = prefix .. 'early_since'

local function cost(id, record) -- About what Redis needs for it, with its index and a label.
  return record and math.floor(1.15 * #record) + 3 * #id + 250 or 0
end

-- Adds to the count of the bytes that predictions take, and gives it.
local function account(bytes)
  if call('HEXISTS', meta, 'remembered') == 0 then -- Some may be older than the count.
    for _, since in ipairs({waiting_since, labelled_since}) do
      local sample = call('ZRANGE', since, 0, 99)
      local share = call('ZCARD', since)
      for _, id in ipairs(sample) do bytes = bytes + cost(id, call('HGET', predictions, id)) * share / #sample end
    end
  end
  return call('HINCRBY', meta, 'remembered', whole(bytes))
end

local function erase(id)
  local record = call('HGET', predictions, id)
  if record then account(-cost(id, record) - cost(id, call('HGET', earlier, id))) end
  for _, key in ipairs({predictions, earlier, labelled, early}) do call('HDEL', key, id) end
  for _, key in ipairs({waiting_since, labelled_since, early_since}) do call('ZREM', key, id) end
end

-- Turns a label ('' to forget) into a log entry that carries the row and its earlier labels.
local function log_label(id, label)
  local prediction = call('HGET', predictions, id)
  local history = call('HGET', labelled, id) or ''
  local position = prediction and (label ~= '' or history ~= '') and
    call('XADD', events, '*', 'late', id, 'label', label, 'prediction', prediction, 'history', history)
  if label == '' then
    -- Only the fold knows whether a restore has brought back a row that was forgotten before.
    if not prediction and call('EXISTS', events) == 1 then call('XADD', events, '*', 'forget_unknown', id) end
    erase(id)
  elseif position then
    if select(2, history:gsub('\n', '')) >= 32 then history = history:gsub('\n[^\n]*', '', 1) end
    call('HSET', labelled, id, history .. position .. ' ' .. label .. '\n')
    call('ZREM', waiting_since, id)
    call('ZADD', labelled_since, whole(now), id)
  else
    call('HSET', early, id, label)
    call('ZADD', early_since, whole(now), id)
  end
  return position or ''
end
