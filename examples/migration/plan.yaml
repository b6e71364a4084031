name: split-names
version: "7"
tenants: [acme, globex, initech]
on_failure: rollback
vars:
  folder: databases
  jobs: http://127.0.0.1:8001
stages:
  - name: expand
    steps:
      - {type: add_column, database: "{{ vars.folder }}/{{ tenant.id }}.db", table: users, column: surname}
  - name: backfill
    timeout: 2h
    steps:
      - type: http
        id: job
        url: "{{ vars.jobs }}/jobs"
        json: {tenant: "{{ tenant.id }}"}
        expect_status: 202
      - type: health_check
        url: "{{ steps.job.headers.location }}"
        expect: {state: done}
        fail_when: {state: failed}
        interval: 300ms
        attempts: 20000
    rollback:
      - {type: http, url: "{{ vars.jobs }}/cancellations", json: {tenant: "{{ tenant.id }}"}}
  - name: contract
    irreversible: true
    steps:
      - {type: drop_column, database: "{{ vars.folder }}/{{ tenant.id }}.db", table: users, column: full_name}
