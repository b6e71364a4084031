name: add-email-key
version: "7"
tenants: {database: main, sql: SELECT slug FROM customers ORDER BY slug}
on_failure: rollback
max_failures: 5%
stages:
  - name: expand
    steps:
      - type: sql
        database: main
        schema: "{{ tenant.id }}"
        sql: ALTER TABLE users ADD COLUMN email_key text
        undo: ALTER TABLE users DROP COLUMN email_key
  - name: backfill
    steps:
      - type: sql
        database: main
        schema: "{{ tenant.id }}"
        repeat: true
        sql: >-
          UPDATE users SET email_key = lower(email)
          WHERE id IN (SELECT id FROM users WHERE email_key IS NULL LIMIT 1000)
        undo: UPDATE users SET email_key = NULL
  - name: index
    steps:
      - type: sql
        database: main
        schema: "{{ tenant.id }}"
        transaction: false
        sql: CREATE UNIQUE INDEX CONCURRENTLY users_email_key ON users (email_key)
        undo: DROP INDEX CONCURRENTLY users_email_key
