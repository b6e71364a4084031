name: guarded-switch
version: "42"
max_concurrency: 30
tenants: tenants.csv
waves:
  - {name: canary, size: 5, bake: 1s}
  - {name: early, size: 25}
  - {name: rest}
on_failure: rollback_all
max_failures: 3
vars:
  east: http://127.0.0.1:8001
  west: http://127.0.0.1:8002
  north: http://127.0.0.1:8003
stages:
  - name: switch
    steps:
      - type: redis_write
        key: "demo:route:{{ tenant.id }}"
        value: {unit: green, version: "{{ plan.version }}"}
      - type: publish
        channel: demo:route-changed
        message: "{{ tenant.id }}"
  - name: verify
    steps:
      - type: health_check
        url: "{{ vars[tenant.cell] }}/health/{{ tenant.id }}"
        interval: 500ms
        attempts: 8
