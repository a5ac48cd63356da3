# Generated from the models by `python -m backstay.api.generate.crds`. Do not edit.
job:
- image
- command
- app
- pool
- env
- envFrom
- resources
- serviceAccountName
- podTemplate
- http
- resource
- artifacts
- cache
- link
workflow:
- parameters
- workers
- steps
- onStart
- finally
- targets
- workspace
- link
