-- A client's label. Arguments: id, label ('' to forget), and the same as a message.
-- include _late
-- include _when_full
local labels = prefix .. 'labels'
if call('XLEN', labels) > 0 then -- It must not overtake an older label, which would replace it.
  return {call('XADD', labels, '*', 'json', ARGV[3])}
end
return log_label(ARGV[1], ARGV[2])
