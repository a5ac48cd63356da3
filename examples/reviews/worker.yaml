# The table is an SQLite file in the pod, so the pool is one pod that stays. With a database server, let it grow.
apiVersion: backstay.dev/v1alpha1
kind: Worker
metadata:
  name: reviews
spec:
  image: backstay-examples:dev
  app: reviews
  pool: {min: 1, max: 1}
---
# SQLite has one writer. Whenever this slot comes free, the Job with the lowest priority number takes it.
apiVersion: backstay.dev/v1alpha1
kind: Queue
metadata:
  name: analysis
spec:
  concurrency: 1
