"""Plans, schedules, tenants and archives, as files hold them."""
