name: progressive
version: "43"
tenants: tenants.csv
max_concurrency: 20
max_failures: 5%
on_failure: rollback_all
vars: {gateway: "http://127.0.0.1:8001"}
waves:
  - {name: staff, where: {ring: staff}, bake: 1s}
  - {name: early, size: 20%, bake: 1s}
  - {name: everyone, approve: true}
preflight:
  - {type: http, url: "{{ vars.gateway }}/health/{{ tenant.id }}"}
stages:
  - name: switch
    steps:
      - type: ack
        write:
          key: "demo:route:{{ tenant.id }}"
          value: {unit: green, version: "{{ plan.version }}"}
        publish: {channel: demo:route-changed, message: "{{ tenant.id }}"}
        verify: {url: "{{ vars.gateway }}/health/{{ tenant.id }}", interval: 500ms}
        timeout: 30s
