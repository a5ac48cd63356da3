# The backfill as one fan-out: a Job carries 100 reviews, yet each review succeeds or fails on its own.
apiVersion: backstay.dev/v1alpha1
kind: Workflow
metadata:
  name: batched-backfill
spec:
  args: {reviews: 500}
  sequential: true
  steps:
    - name: seed
      worker: reviews
      handler: seed
      args: {reviews: "${args.reviews}"}
    - name: unscored
      worker: reviews
      handler: unscored
    - name: analyze
      worker: reviews
      handler: analyze_item
      queue: analysis
      priority: 3
      forEach: {items: "${steps.unscored.output}", batchSize: 100, maxFailures: 10}
    - name: tally
      worker: reviews
      handler: tally
  result: ${steps.tally.output}
