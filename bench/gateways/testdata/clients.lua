-- wrk asks as a gateway would, about 10,000 clients in turn.
local requests, last = {}, 0

function init()
  for i = 1, 10000 do
    requests[i] = wrk.format("GET", nil, {
      ["Accept"] = "*/*",
      ["User-Agent"] = "wrk",
      ["X-Api-Key"] = "key-" .. i,
      ["X-Forwarded-For"] = string.format("10.0.%d.%d", math.floor(i / 256), i % 256),
      ["X-Forwarded-Host"] = "shop.example",
      ["X-Forwarded-Method"] = "GET",
      ["X-Forwarded-Uri"] = "/orders/" .. i,
    })
  end
end

function request()
  last = last % #requests + 1
  return requests[last]
end
