std = 'lua51'
max_line_length = 140
exclude_files = {'.tools', 'dist'}

files['bench'] = {read_globals = {'wrk'}, globals = {'init', 'request'}}

local redis = {'redis', 'struct', 'KEYS', 'ARGV'}
files['redisstore/lua'] = {read_globals = redis}

-- The limit script is several files joined, so the top-level locals of the first two are in scope in the rest.
local shared = {}
for _, name in ipairs {'start', 'prelude'} do
  local path, own = 'redisstore/lua/' .. name .. '.lua', {}
  local earlier = {unpack(shared)}
  for line in io.lines(path) do
    for variable in (line:match('^local function ([%w_]+)') or line:match('^local ([%w_, ]+)') or ''):gmatch('[%w_]+') do
      shared[#shared + 1], own[#own + 1] = variable, '[23][123]1/' .. variable -- unused, never set or never read
    end
  end
  files[path] = {read_globals = earlier, ignore = own}
end
for _, name in ipairs {'take', 'apply', 'finish'} do
  files['redisstore/lua/' .. name .. '.lua'] = {read_globals = shared, ignore = {'121/reply', '122/values'}} -- "sets" and "sets a field of"
end
for _, name in ipairs {'state', 'bucket', 'fixed', 'log', 'cells', 'weighted'} do
  files['redisstore/lua/' .. name .. '.lua'] = {read_globals = shared, globals = {'a'}}
end
