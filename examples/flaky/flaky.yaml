# Two Jobs that end in the dead set: one after four attempts, and one at once.
apiVersion: backstay.dev/v1alpha1
kind: Worker
metadata:
  name: webhooks
spec:
  image: backstay-examples:dev
  app: webhooks
  pool: {max: 1}
  retry: {maxAttempts: 4, backoff: 200ms, factor: 2}
---
# The endpoint is down for four attempts, so a replay goes through.
apiVersion: backstay.dev/v1alpha1
kind: Job
metadata:
  name: outage
spec:
  worker: webhooks
  handler: deliver
  args: {url: "https://example.com/hook", downFor: 4}
---
apiVersion: backstay.dev/v1alpha1
kind: Job
metadata:
  name: malformed
spec:
  worker: webhooks
  handler: deliver
  args: {url: "example.com/hook"}
