# One step trades an API key for a token, three use the token in parallel, and a fifth gathers their results.
apiVersion: v1
kind: Secret
metadata:
  name: crm
stringData:
  api-key: not-a-real-key
---
apiVersion: backstay.dev/v1alpha1
kind: Workflow
metadata:
  name: token
spec:
  workers:
    crm: {image: "backstay-examples:dev", app: crm, pool: {max: 1}}
  steps:
    # A pod of its own, so that no other step has the key.
    - name: login
      image: backstay-examples:dev
      app: crm
      handler: login
      env:
        - name: CRM_API_KEY
          valueFrom: {secretKeyRef: {name: crm, key: api-key}}
      output: {store: Secret}
    # A step that can read a Secret output stores its own as a Secret too. These have nothing to hide.
    - name: customers
      worker: crm
      handler: count
      deps: [login]
      args: {table: customers, token: "${steps.login.output.token}"}
      output: {store: ConfigMap}
    - name: orders
      worker: crm
      handler: count
      deps: [login]
      args: {table: orders, token: "${steps.login.output.token}"}
      output: {store: ConfigMap}
    - name: tickets
      worker: crm
      handler: count
      deps: [login]
      args: {table: tickets, token: "${steps.login.output.token}"}
      output: {store: ConfigMap}
    - name: gather
      worker: crm
      handler: gather
      deps: [customers, orders, tickets]
      output: {store: ConfigMap}
  result: ${steps.gather.output}
