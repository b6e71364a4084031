name: gateway-switch
version: "42"
tenants: [acme, globex, initech, umbrella]
on_failure: rollback
stages:
  - name: notify
    steps:
      # The portal answers 200 even when it refuses. Its business code says which it did.
      - type: http
        service: portal
        path: "/tenants/{{ tenant.id }}/unit"
        json: {unit: green}
        expect: {code: "0000"}
    rollback:
      - type: http
        service: portal
        path: "/tenants/{{ tenant.id }}/unit"
        json: {unit: blue}
        expect: {code: "0000"}
  - name: switch
    steps:
      - type: ack
        write:
          key: demo:routes
          field: "{{ tenant.id }}"
          value: {unit: green, version: "{{ plan.version }}"}
        publish: {channel: demo:routes-changed, message: "{{ tenant.id }}"}
        verify: {service: gateway, path: "/health/{{ tenant.id }}", interval: 200ms}
        timeout: 30s
