name: blue-to-green
version: "42"
max_concurrency: 40
tenants: tenants.csv
vars:
  unit: green
  gateway_a: http://127.0.0.1:8001
  gateway_b: http://127.0.0.1:8002
  gateway_c: http://127.0.0.1:8003
stages:
  - name: switch
    steps:
      - type: redis_write
        key: "demo:route:{{ tenant.id }}"
        value: {unit: "{{ vars.unit }}", region: "{{ tenant.region }}", version: "{{ plan.version }}"}
      - type: publish
        channel: demo:route-changed
        message: "{{ tenant.id }}"
  - name: verify
    steps:
      - type: health_check
        urls:
          - "{{ vars.gateway_a }}/health/{{ tenant.id }}"
          - "{{ vars.gateway_b }}/health/{{ tenant.id }}"
          - "{{ vars.gateway_c }}/health/{{ tenant.id }}"
        expect: {unit: "{{ vars.unit }}", version: "{{ plan.version }}"}
        interval: 500ms
        attempts: 40
