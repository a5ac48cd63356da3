# Generated from the models by `python -m backstay.api.generate.crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workers.backstay.dev
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  group: backstay.dev
  scope: Namespaced
  names:
    kind: Worker
    listKind: WorkerList
    plural: workers
    singular: worker
    shortNames:
    - bworker
    categories:
    - backstay
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Image
      type: string
      jsonPath: .spec.image
    - name: App
      type: string
      jsonPath: .spec.app
    - name: Queue
      type: string
      jsonPath: .spec.queue
    - name: Pool-Min
      type: integer
      jsonPath: .spec.pool.min
    - name: Pool-Max
      type: integer
      jsonPath: .spec.pool.max
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'A named, reusable worker: the same shape as an entry of a Workflow''s `workers`.'
        type: object
        required:
        - spec
        properties:
          apiVersion:
            description: '`backstay.dev/v1alpha1`.'
            type: string
          kind:
            description: '`Worker`.'
            type: string
          spec:
            description: Defaults for the tasks that name this worker.
            type: object
            properties:
              queue:
                description: The queue that admits it. No Queue object is needed. Default `default`.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                maxLength: 63
              priority:
                description: 0 to 9, with 0 first. Default 0.
                type: integer
                minimum: 0
                maximum: 9
              retry:
                description: When a failed attempt is tried again.
                type: object
                properties:
                  maxAttempts:
                    description: How many runs in all. Default 3, and 10 for an undo.
                    type: integer
                    minimum: 1
                    maximum: 10000
                  backoff:
                    description: The wait after the first failure. Default 2s.
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  factor:
                    description: What each wait is multiplied by for the next. Default 2.
                    type: number
                    minimum: 1
                    maximum: 100
                  maxBackoff:
                    description: The longest wait. Default 1h.
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  jitter:
                    description: The share by which a wait may be longer or shorter, to spread retries out. Default 0.1.
                    type: number
                    minimum: 0
                    maximum: 1
                  discardOn:
                    description: Exit codes that end the Job with no more attempts.
                    type: array
                    maxItems: 255
                    items:
                      type: integer
                      minimum: 1
                      maximum: 255
                  when:
                    description: A CEL condition on `failure` and `args`. If it is false, there are no more attempts.
                    type: string
                    maxLength: 4096
                  maxInterruptions:
                    description: How many evictions, preemptions and lost pods it survives. None counts as an attempt. Default 10.
                    type: integer
                    minimum: 0
                    maximum: 10000
              output:
                description: How the output is read and kept.
                type: object
                properties:
                  format:
                    description: How to read what a command wrote to $BACKSTAY_OUTPUT. Default json.
                    type: string
                    enum:
                    - json
                    - text
                  store:
                    description: Where it is kept. Default ConfigMap, and Secret for a step that can read a Secret output.
                    type: string
                    enum:
                    - ConfigMap
                    - Secret
                    - None
                  large:
                    description: Lets a command write an output of full size in place of about 4 KiB, by adding a helper container.
                    type: boolean
              podTtl:
                description: How long an attempt's own pod is kept once it has ended. Default 30s.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              failedPodTtl:
                description: The same, if the attempt failed. Default 30s.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              image:
                description: The container image. A local run ignores it.
                type: string
                minLength: 1
                maxLength: 512
              command:
                description: A program and its arguments. `$(ARG_NAME)` expands to an arg; `${...}` is left alone.
                type: array
                minItems: 1
                maxItems: 256
                items:
                  type: string
                  maxLength: 122880
              app:
                description: The Python module that defines the handlers.
                type: string
                pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                maxLength: 253
              handler:
                description: The name of a handler in `app`, or in the server of a pool that has a `port`.
                type: string
                minLength: 1
                maxLength: 253
              pool:
                description: Run handlers in warm pods. Without it, each attempt has a pod of its own.
                type: object
                properties:
                  min:
                    description: Pods to keep when idle. Default 0.
                    type: integer
                    minimum: 0
                    maximum: 1000
                  max:
                    description: The most pods. Default 4, or `min` if that is more.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  concurrency:
                    description: Attempts at once in one pod. Python handlers each have their own process. Default 4.
                    type: integer
                    minimum: 1
                    maximum: 256
                  idle:
                    description: How long a pod may be idle before it goes. Default 5m.
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  maxAttemptsPerProcess:
                    description: Replace a process after this many attempts or batch items, to bound a leak. No limit by default.
                    type: integer
                    minimum: 1
                    maximum: 1000000000
                  port:
                    description: '`command` starts an HTTP server on this port of 127.0.0.1, and each attempt is posted to it.'
                    type: integer
                    minimum: 1
                    maximum: 65535
              env:
                description: Environment variables, as in a container. Merged with the worker's by name.
                type: array
                maxItems: 256
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              envFrom:
                description: ConfigMaps and Secrets to take variables from, as in a container.
                type: array
                maxItems: 64
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              resources:
                description: Requests and limits, as in a container.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              serviceAccountName:
                description: The pod's service account. Without one, no API token is mounted.
                type: string
                minLength: 1
                maxLength: 253
              podTemplate:
                description: A pod template (`metadata`, `spec`), merged last. The task's container is `main`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              args:
                description: A JSON object for the program. In a step, its undo and its rescue, values may hold `${...}`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              argsJson:
                description: Args as JSON text, which arrives exactly and is never evaluated. `args` is laid over it.
                type: string
                maxLength: 1300000
              labels:
                description: Labels for the Job and its pod.
                type: object
                maxProperties: 64
                additionalProperties:
                  type: string
                  maxLength: 63
              timeout:
                description: How long an attempt may run. No limit by default.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              startTimeout:
                description: How long an attempt's pod may take to start. Default 10m.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              awaitTimeout:
                description: How long it may be Awaiting. No limit by default.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              runAt:
                description: The earliest start.
                type: string
                format: date-time
              delay:
                description: The earliest start, counted from the Job's creation.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              external:
                description: After it returns, await completion from outside. With no program it is an approval gate.
                type: boolean
              remind:
                description: 'For an external task: a handler to run at intervals until the wait ends.'
                type: object
                required:
                - every
                - handler
                properties:
                  every:
                    description: How long before the first reminder, and between the end of one and the next.
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  handler:
                    description: A handler of the task's own worker. It gets the task's args, and `job.forward`.
                    type: string
                    minLength: 1
                    maxLength: 253
            x-kubernetes-validations:
            - rule: '!(has(self.command) && has(self.handler)) || has(self.pool) && has(self.pool.port)'
              message: 'command and handler are both set: keep one'
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
