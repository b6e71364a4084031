name: checkout
version: "43"
tenants: tenants.csv
max_concurrency: 30
on_failure: rollback_all
vars: {shop: "http://127.0.0.1:8001", prometheus: "http://127.0.0.1:9090", release: slow-cart}
window: {from: "01:00", to: "05:00", timezone: "{{ tenant.tz }}", cutoff: 15m}
waves:
  - {name: canary, size: 10, shuffle: true, bake: 5s}
  - {name: rest, bake: 5s}
gates:
  - name: errors
    url: "{{ vars.prometheus }}"
    query: sum by (tenant) (rate(errors_total[5s])) / sum by (tenant) (rate(requests_total[5s]))
    max: 0.02
    interval: 1s
before:
  steps:
    - {type: http, id: snapshot, method: POST, url: "{{ vars.shop }}/snapshots"}
  rollback_if: completed
  rollback:
    - {type: http, method: POST, url: "{{ vars.shop }}/snapshots/{{ steps.snapshot.body.id }}/release"}
stages:
  - name: switch
    steps:
      - type: redis_write
        key: "demo:release:{{ tenant.id }}"
        value: "{{ vars.release }}"
      - type: health_check
        url: "{{ vars.shop }}/health/{{ tenant.id }}"
        expect: {release: "{{ vars.release }}"}
finally:
  - {type: http, url: "{{ vars.shop }}/flush", json: {status: "{{ plan.status }}"}}
