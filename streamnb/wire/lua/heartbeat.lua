-- Shows that a worker lives, and clears away those that do not.
-- Arguments: lineage ('' from one that has no model), group, worker, its report, the dead workers.
local lineage, group, name, report = unpack(ARGV, 1, 4)
if lineage ~= '' and call('HGET', meta, 'lineage') ~= lineage then return 0 end
-- include _when_full
local workers = prefix .. 'workers'
local requests = prefix .. 'requests'
call('HSET', workers, name, report)
for i = 5, #ARGV do call('HDEL', workers, ARGV[i]) end
if lineage == '' then return 1 end
redis.pcall('XGROUP', 'CREATE', requests, group, '0', 'MKSTREAM')
for _, flat in ipairs(call('XINFO', 'CONSUMERS', requests, group)) do
  local consumer = {}
  for i = 1, #flat, 2 do consumer[flat[i]] = flat[i + 1] end
  if consumer.pending == 0 and call('HEXISTS', workers, consumer.name) == 0 then
    call('XGROUP', 'DELCONSUMER', requests, group, consumer.name)
  end
end
return 1
