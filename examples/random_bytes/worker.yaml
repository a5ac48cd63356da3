# Warm pods for the client to enqueue on. They start with the first Job, and go after five idle minutes.
apiVersion: backstay.dev/v1alpha1
kind: Worker
metadata:
  name: entropy
spec:
  image: backstay-examples:dev
  app: entropy
  pool: {max: 2}
