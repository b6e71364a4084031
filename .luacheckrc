-- scripts/check_lua.py runs luacheck with these settings, on the assembled scripts.
std = 'lua51'
read_globals = {'ARGV', 'KEYS', 'cjson', 'redis'}
max_line_length = false
-- A file that is included late in a script may use the same names as the script itself.
ignore = {'43./task', '43./plan', '43./queue_state'}
