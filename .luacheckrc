-- scripts/check_lua.py runs luacheck with these settings, on the assembled scripts.
std = 'lua51'
read_globals = {'ARGV', 'KEYS', 'cjson', 'redis'}
max_line_length = false
