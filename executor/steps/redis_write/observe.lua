-- Result: {the time, the key's type, its expiry}.
return {now, call('TYPE', key).ok, read_expiry()}
