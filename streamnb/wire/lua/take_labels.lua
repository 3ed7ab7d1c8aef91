-- Applies entries of the labels stream that no other worker has taken. Arguments: each one's entry
-- id, then its id and label, or '' and the dead letter that it becomes.
-- include _late
for i = 1, #ARGV, 3 do
  if call('XDEL', prefix .. 'labels', ARGV[i]) == 1 then
    if ARGV[i + 1] ~= '' then
      log_label(ARGV[i + 1], ARGV[i + 2])
    else
      call('XADD', events, '*', 'bad_label', ARGV[i + 2])
    end
  end
end
return 1
