# A checkout whose shipping fails, so the charge is refunded and the stock released, in that order.
apiVersion: backstay.dev/v1alpha1
kind: Workflow
metadata:
  name: checkout
spec:
  args: {order: 42, address: Atlantis}
  workers:
    shop: {image: "backstay-examples:dev", app: shop, pool: {max: 2}}
  steps:
    - name: reserve
      worker: shop
      handler: reserve
      args: {order: "${args.order}"}
      compensate: {handler: release}
    - name: charge
      worker: shop
      handler: charge
      deps: [reserve]
      args: {hold: "${steps.reserve.output.id}"}
      compensate: {handler: refund}
    - name: ship
      worker: shop
      handler: ship
      deps: [charge]
      args: {address: "${args.address}"}
      retry: {maxAttempts: 2, backoff: 500ms}
    - name: receipt
      image: busybox:1.37
      deps: [ship]
      args: {total: "${steps.charge.output.total}"}
      command: [sh, -c, 'echo "{\"billed\": $ARG_TOTAL}" > "$BACKSTAY_OUTPUT"']
  result: ${steps.receipt.output}
