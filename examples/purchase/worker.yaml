apiVersion: backstay.dev/v1alpha1
kind: Worker
metadata:
  name: purchases
spec:
  image: backstay-examples:dev
  app: purchases
  pool: {max: 1}
