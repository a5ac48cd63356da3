# One purchase, with its day cut to a second. An application would send a signal, which sets the serialKey:
#   client.signal("purchases", "purchase", subject="order-1", args={"order": 1, "address": "Lisbon"})
apiVersion: backstay.dev/v1alpha1
kind: Job
metadata:
  name: order-1
spec:
  worker: purchases
  handler: purchase
  args: {order: 1, address: Lisbon, wait: 1s}
