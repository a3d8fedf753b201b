-- What every algorithm's table has.
if a then
  -- Adapts a state to a clock that was set back and to a changed rate. Returns the
  -- key's own time, and whether the state has changed.
  function a.catch_up(s, l)
    local changed = s.seen - now > l.per
    if changed then
      a.rebase(s, l, s.seen, now)
      s.seen = now
    end
    local clock = s.seen > now and s.seen or now
    if a.retune and s.count ~= l.count and a.retune(s, l, clock) then s.seen, changed = clock, true end
    return clock, changed
  end
end
