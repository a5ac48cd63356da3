# Generated from the models by `python -m backstay.api.generate.crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflows.backstay.dev
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  group: backstay.dev
  scope: Namespaced
  names:
    kind: Workflow
    listKind: WorkflowList
    plural: workflows
    singular: workflow
    shortNames:
    - bwf
    categories:
    - backstay
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Progress
      type: string
      jsonPath: .status.progress
    - name: Items
      type: string
      jsonPath: .status.items
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
    subresources:
      status: {}
    selectableFields:
    - jsonPath: .status.phase
    schema:
      openAPIV3Schema:
        description: A graph of steps that is undone in reverse order if it fails.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            description: '`backstay.dev/v1alpha1`.'
            type: string
          kind:
            description: '`Workflow`.'
            type: string
          spec:
            description: A graph of steps, and how to run it.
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
              args:
                description: A JSON object that expressions see as `args`. It is data, and is never evaluated.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              argsJson:
                description: Args as JSON text, which arrives exactly. `args` is laid over it.
                type: string
                maxLength: 1300000
              parameters:
                description: The args that it accepts, by name. If set, a missing, unknown or mistyped arg refuses the run.
                type: object
                maxProperties: 256
                additionalProperties:
                  description: One arg that a run accepts.
                  type: object
                  properties:
                    type:
                      description: Its JSON type. Any by default.
                      type: string
                      enum:
                      - string
                      - integer
                      - number
                      - boolean
                      - array
                      - object
                    default:
                      description: Its value when it is not given.
                      x-kubernetes-preserve-unknown-fields: true
                    required:
                      description: Whether it must be given. Default false.
                      type: boolean
                    enum:
                      description: The only values that it may have.
                      type: array
                      minItems: 1
                      maxItems: 1000
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                    description:
                      description: What it is for. An error about it quotes this.
                      type: string
                      maxLength: 2000
              workers:
                description: Workers by name, for this Workflow alone.
                type: object
                maxProperties: 100
                additionalProperties:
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
              steps:
                description: The steps.
                type: array
                minItems: 1
                maxItems: 5000
                items:
                  description: A task in a graph. It becomes a Job once it is runnable.
                  type: object
                  required:
                  - name
                  properties:
                    queue:
                      description: The queue that admits it. No Queue object is needed. Default `default`.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                      maxLength: 4096
                    priority:
                      description: 0 to 9, with 0 first. Default 0.
                      pattern: \$\{
                      minimum: 0
                      maximum: 9
                      maxLength: 4096
                      x-kubernetes-int-or-string: true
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
                        maxLength: 4096
                    timeout:
                      description: How long an attempt may run. No limit by default.
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                      maxLength: 4096
                    startTimeout:
                      description: How long an attempt's pod may take to start. Default 10m.
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                      maxLength: 64
                    awaitTimeout:
                      description: How long it may be Awaiting. No limit by default.
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                      maxLength: 4096
                    runAt:
                      description: The earliest start.
                      type: string
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                      maxLength: 4096
                    delay:
                      description: The earliest start, counted from the Job's creation.
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                      maxLength: 4096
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
                    worker:
                      description: A name in the Workflow's `workers`, or else a Worker. It supplies defaults for every field.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      maxLength: 63
                    http:
                      description: An HTTP request to make, in place of a command or a handler.
                      type: object
                      required:
                      - url
                      properties:
                        method:
                          description: Default POST with a body, and otherwise GET.
                          type: string
                          enum:
                          - GET
                          - HEAD
                          - POST
                          - PUT
                          - PATCH
                          - DELETE
                          - OPTIONS
                        url:
                          description: In a step it may hold `${...}`. A value is percent-encoded unless it begins the URL.
                          type: string
                          maxLength: 8192
                        headers:
                          description: 'Each value is text, or `{secretKeyRef: {name, key}, prefix}` to read it from a Secret.'
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        body:
                          description: Text is sent as it is, and any other value as JSON or a form. In a step it may hold `${...}`.
                          x-kubernetes-preserve-unknown-fields: true
                        ok:
                          description: Statuses that count as success, besides 2xx.
                          type: array
                          maxItems: 100
                          items:
                            type: integer
                            minimum: 100
                            maximum: 599
                        okWhen:
                          description: A CEL condition on `response`, such as `response.body.ok`. A success that fails it is discarded.
                          type: string
                          minLength: 1
                          maxLength: 4096
                    resource:
                      description: A Kubernetes object to apply, read, patch or delete, in place of a command or a handler.
                      type: object
                      properties:
                        manifest:
                          description: The object to apply. In a step it may hold `${...}`. Its namespace is by default the run's.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        deleteWithRun:
                          description: If this creates the object, delete it when the run, or a Job that stands alone, is deleted.
                          type: boolean
                        target:
                          description: 'In place of `manifest`: what to read, patch or delete.'
                          type: object
                          required:
                          - apiVersion
                          - kind
                          properties:
                            apiVersion:
                              description: Such as `v1` or `apps/v1`.
                              type: string
                              minLength: 1
                              maxLength: 4096
                            kind:
                              description: Such as `Deployment`.
                              type: string
                              minLength: 1
                              maxLength: 4096
                            namespace:
                              description: By default the run's.
                              type: string
                              minLength: 1
                              maxLength: 4096
                            name:
                              description: The object's name.
                              type: string
                              minLength: 1
                              maxLength: 4096
                            labels:
                              description: 'In place of `name`: every object that has all of these labels.'
                              type: object
                              maxProperties: 64
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        patch:
                          description: 'For `target`: a mapping is a merge patch, and a list a JSON patch. In a step it may hold `${...}`.'
                          x-kubernetes-preserve-unknown-fields: true
                        ignoreUnknownFields:
                          description: Have the API server drop the fields that it does not know, and not refuse them.
                          type: boolean
                        waitFor:
                          description: A CEL condition on `object` to wait for, such as `object.status.succeeded > 0`.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        failWhen:
                          description: A CEL condition on `object` that ends the wait, and fails the task for good.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        delete:
                          description: 'Delete `target`. Alone in `compensate`: delete the step''s object, if the step created it.'
                          type: boolean
                    artifacts:
                      description: Files and folders that it reads and writes. They need an object store.
                      type: object
                      properties:
                        put:
                          description: What the program writes. Each is stored before the task is Completed.
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        get:
                          description: 'What it reads, by name: `STEP/NAME`, `caller/NAME`, `store://PATH` or an https URL, or `${...}`.'
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        optional:
                          description: Those of `get` whose source may have nothing, and those of `put` that need not be written.
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        always:
                          description: Those of `put` that are stored even if the program fails, such as a test report.
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        text:
                          description: Files that it reads, by name, with their contents. They are never evaluated.
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 65536
                        git:
                          description: Repositories that it reads, by name. Each is checked out as a folder.
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            description: One revision of a git repository.
                            type: object
                            required:
                            - repo
                            properties:
                              repo:
                                description: Its https URL, or `${...}`.
                                type: string
                                maxLength: 4096
                              revision:
                                description: A branch, a tag, a ref or a commit. It may hold `${...}`. By default, the repository's main branch.
                                type: string
                                maxLength: 4096
                              depth:
                                description: How many commits of history to fetch. Default 1; 0 is all of it, with every tag.
                                type: integer
                                minimum: 0
                                maximum: 1000000
                              secret:
                                description: A Secret with `username` and `password`, or with `ca.crt` for a private authority, or with all.
                                type: string
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                maxLength: 63
                        keep:
                          description: Those of `put` that stay in the store when the run is deleted.
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        publish:
                          description: 'Names of your own, which outlast the run, for those of `put`: `store://shared/PATH`, or `${...}`.'
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        workspace:
                          description: Those of `put` that are read from the run's workspace, each with its path there, or `.` for all.
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 4096
                    when:
                      description: An expression such as `${args.notify}`. If it is false, the step is skipped.
                      type: string
                      minLength: 1
                      maxLength: 4096
                    allowFailure:
                      description: If it fails, the run goes on and its output is null.
                      type: boolean
                    workflow:
                      description: A WorkflowTemplate to run in place of a program. Its result is the step's output.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      maxLength: 63
                    name:
                      description: Its name, unique in the Workflow.
                      type: string
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_]*[A-Za-z0-9])?$
                      maxLength: 63
                    deps:
                      description: The steps to wait for.
                      type: array
                      maxItems: 5000
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9]([-A-Za-z0-9_]*[A-Za-z0-9])?$
                        maxLength: 63
                    rescue:
                      description: Runs when the attempts are spent. If it completes, its output stands for the step's.
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                    compensate:
                      description: What undoes the step when the run fails, is cancelled or is deleted unfinished.
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        includeFailed:
                          description: If false, a step whose every attempt itself reported failure is not undone. Default true, but false for a `resource` undo of a `resource` step, and for an `http` undo that takes its URL from the answer to an `http` step.
                          type: boolean
                    cache:
                      description: Use the output of the same program, if that has completed under this key.
                      type: object
                      required:
                      - key
                      properties:
                        key:
                          description: 'All that decides the output: args are not compared. In a step it may hold `${...}`.'
                          type: string
                          minLength: 1
                          maxLength: 1024
                        maxAge:
                          description: How long an output is kept, and how old one may be to be used. Default 7d.
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                    answer:
                      description: 'For an external task: the keys that its answer may have, each declared like a parameter.'
                      type: object
                      maxProperties: 256
                      additionalProperties:
                        description: One arg that a run accepts.
                        type: object
                        properties:
                          type:
                            description: Its JSON type. Any by default.
                            type: string
                            enum:
                            - string
                            - integer
                            - number
                            - boolean
                            - array
                            - object
                          default:
                            description: Its value when it is not given.
                            x-kubernetes-preserve-unknown-fields: true
                          required:
                            description: Whether it must be given. Default false.
                            type: boolean
                          enum:
                            description: The only values that it may have.
                            type: array
                            minItems: 1
                            maxItems: 1000
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                          description:
                            description: What it is for. An error about it quotes this.
                            type: string
                            maxLength: 2000
                    forEach:
                      description: Run the step once for each item.
                      type: object
                      properties:
                        items:
                          description: A list, or an expression that gives one.
                          x-kubernetes-preserve-unknown-fields: true
                        range:
                          description: A count, `[start, stop]` or `[start, stop, step]`, or an expression that gives one of those.
                          x-kubernetes-preserve-unknown-fields: true
                        uploaded:
                          description: The items were uploaded in pages by `client.map` or `backstay map`.
                          type: boolean
                        batchSize:
                          description: How many items one Job carries. Above 1 it needs a handler. By default, chosen as it runs.
                          type: integer
                          minimum: 1
                          maximum: 50000
                        parallelism:
                          description: How many of its Jobs are unfinished at once. Default 50.
                          type: integer
                          minimum: 1
                          maximum: 1000
                        maxFailures:
                          description: How many items may fail before the step does. Default 0.
                          type: integer
                          minimum: 0
                          maximum: 10000000
                    daemon:
                      description: Its command is a server that stays until the run ends. Its output is `{host, port, url}`.
                      type: object
                      required:
                      - port
                      properties:
                        port:
                          description: The port that it listens on. It is ready once that accepts a connection.
                          type: integer
                          minimum: 1
                          maximum: 65535
                        path:
                          description: If set, it is ready once an HTTP GET of this path gives 2xx or 3xx.
                          type: string
                          pattern: ^/[!-~]*$
                          maxLength: 1024
                    onStart:
                      description: Runs beside the step, as `NAME-onStart`, unless the step is skipped.
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        when:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        allowFailure:
                          type: boolean
                        workflow:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                    finally:
                      description: Runs as `NAME-finally` once the step has ended, however it ended, unless it was skipped.
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        when:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        allowFailure:
                          type: boolean
                        workflow:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                    serialKey:
                      description: Jobs and Workflows with the same key run one at a time. May hold `${...}`.
                      type: string
                      minLength: 1
                      maxLength: 1024
                x-kubernetes-validations:
                - rule: size(self) > 500 || !self.exists(s, has(s.command) && has(s.handler) && !(has(s.pool) && has(s.pool.port)))
                  message: 'command and handler are both set on a step: keep one; `backstay lint` gives its line'
              onStart:
                description: Runs as the step `onStart` when the run starts. No step waits for it.
                type: object
                properties:
                  queue:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                    maxLength: 4096
                  priority:
                    pattern: \$\{
                    minimum: 0
                    maximum: 9
                    maxLength: 4096
                    x-kubernetes-int-or-string: true
                  retry:
                    type: object
                    properties:
                      maxAttempts:
                        type: integer
                        minimum: 1
                        maximum: 10000
                      backoff:
                        type: string
                        pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                        maxLength: 64
                      factor:
                        type: number
                        minimum: 1
                        maximum: 100
                      maxBackoff:
                        type: string
                        pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                        maxLength: 64
                      jitter:
                        type: number
                        minimum: 0
                        maximum: 1
                      discardOn:
                        type: array
                        maxItems: 255
                        items:
                          type: integer
                          minimum: 1
                          maximum: 255
                      when:
                        type: string
                        maxLength: 4096
                      maxInterruptions:
                        type: integer
                        minimum: 0
                        maximum: 10000
                  output:
                    type: object
                    properties:
                      format:
                        type: string
                        enum:
                        - json
                        - text
                      store:
                        type: string
                        enum:
                        - ConfigMap
                        - Secret
                        - None
                      large:
                        type: boolean
                  podTtl:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  failedPodTtl:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  image:
                    type: string
                    minLength: 1
                    maxLength: 512
                  command:
                    type: array
                    minItems: 1
                    maxItems: 256
                    items:
                      type: string
                      maxLength: 122880
                  app:
                    type: string
                    pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                    maxLength: 253
                  handler:
                    type: string
                    minLength: 1
                    maxLength: 253
                  pool:
                    type: object
                    properties:
                      min:
                        type: integer
                        minimum: 0
                        maximum: 1000
                      max:
                        type: integer
                        minimum: 1
                        maximum: 1000
                      concurrency:
                        type: integer
                        minimum: 1
                        maximum: 256
                      idle:
                        type: string
                        pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                        maxLength: 64
                      maxAttemptsPerProcess:
                        type: integer
                        minimum: 1
                        maximum: 1000000000
                      port:
                        type: integer
                        minimum: 1
                        maximum: 65535
                  env:
                    type: array
                    maxItems: 256
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  envFrom:
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  resources:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  serviceAccountName:
                    type: string
                    minLength: 1
                    maxLength: 253
                  podTemplate:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  args:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  argsJson:
                    type: string
                    maxLength: 1300000
                  labels:
                    type: object
                    maxProperties: 64
                    additionalProperties:
                      type: string
                      maxLength: 4096
                  timeout:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                    maxLength: 4096
                  startTimeout:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  awaitTimeout:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                    maxLength: 4096
                  runAt:
                    type: string
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                    maxLength: 4096
                  delay:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                    maxLength: 4096
                  external:
                    type: boolean
                  remind:
                    type: object
                    required:
                    - every
                    - handler
                    properties:
                      every:
                        type: string
                        pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                        maxLength: 64
                      handler:
                        type: string
                        minLength: 1
                        maxLength: 253
                  worker:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    maxLength: 63
                  http:
                    type: object
                    required:
                    - url
                    properties:
                      method:
                        type: string
                        enum:
                        - GET
                        - HEAD
                        - POST
                        - PUT
                        - PATCH
                        - DELETE
                        - OPTIONS
                      url:
                        type: string
                        maxLength: 8192
                      headers:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      body:
                        x-kubernetes-preserve-unknown-fields: true
                      ok:
                        type: array
                        maxItems: 100
                        items:
                          type: integer
                          minimum: 100
                          maximum: 599
                      okWhen:
                        type: string
                        minLength: 1
                        maxLength: 4096
                  resource:
                    type: object
                    properties:
                      manifest:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      deleteWithRun:
                        type: boolean
                      target:
                        type: object
                        required:
                        - apiVersion
                        - kind
                        properties:
                          apiVersion:
                            type: string
                            minLength: 1
                            maxLength: 4096
                          kind:
                            type: string
                            minLength: 1
                            maxLength: 4096
                          namespace:
                            type: string
                            minLength: 1
                            maxLength: 4096
                          name:
                            type: string
                            minLength: 1
                            maxLength: 4096
                          labels:
                            type: object
                            maxProperties: 64
                            additionalProperties:
                              type: string
                              maxLength: 4096
                      patch:
                        x-kubernetes-preserve-unknown-fields: true
                      ignoreUnknownFields:
                        type: boolean
                      waitFor:
                        type: string
                        minLength: 1
                        maxLength: 4096
                      failWhen:
                        type: string
                        minLength: 1
                        maxLength: 4096
                      delete:
                        type: boolean
                  artifacts:
                    type: object
                    properties:
                      put:
                        type: array
                        maxItems: 32
                        items:
                          type: string
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          maxLength: 63
                      get:
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          type: string
                          maxLength: 4096
                      optional:
                        type: array
                        maxItems: 32
                        items:
                          type: string
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          maxLength: 63
                      always:
                        type: array
                        maxItems: 32
                        items:
                          type: string
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          maxLength: 63
                      text:
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          type: string
                          maxLength: 65536
                      git:
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          type: object
                          required:
                          - repo
                          properties:
                            repo:
                              type: string
                              maxLength: 4096
                            revision:
                              type: string
                              maxLength: 4096
                            depth:
                              type: integer
                              minimum: 0
                              maximum: 1000000
                            secret:
                              type: string
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              maxLength: 63
                      keep:
                        type: array
                        maxItems: 32
                        items:
                          type: string
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          maxLength: 63
                      publish:
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          type: string
                          maxLength: 4096
                      workspace:
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          type: string
                          maxLength: 4096
                  when:
                    type: string
                    minLength: 1
                    maxLength: 4096
                  allowFailure:
                    type: boolean
                  workflow:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    maxLength: 63
              finally:
                description: Steps that run last, whatever happened. They see the outcome in `workflow`.
                type: array
                maxItems: 100
                items:
                  type: object
                  required:
                  - name
                  properties:
                    queue:
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                      maxLength: 4096
                    priority:
                      pattern: \$\{
                      minimum: 0
                      maximum: 9
                      maxLength: 4096
                      x-kubernetes-int-or-string: true
                    retry:
                      type: object
                      properties:
                        maxAttempts:
                          type: integer
                          minimum: 1
                          maximum: 10000
                        backoff:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        factor:
                          type: number
                          minimum: 1
                          maximum: 100
                        maxBackoff:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        jitter:
                          type: number
                          minimum: 0
                          maximum: 1
                        discardOn:
                          type: array
                          maxItems: 255
                          items:
                            type: integer
                            minimum: 1
                            maximum: 255
                        when:
                          type: string
                          maxLength: 4096
                        maxInterruptions:
                          type: integer
                          minimum: 0
                          maximum: 10000
                    output:
                      type: object
                      properties:
                        format:
                          type: string
                          enum:
                          - json
                          - text
                        store:
                          type: string
                          enum:
                          - ConfigMap
                          - Secret
                          - None
                        large:
                          type: boolean
                    podTtl:
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                      maxLength: 64
                    failedPodTtl:
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                      maxLength: 64
                    image:
                      type: string
                      minLength: 1
                      maxLength: 512
                    command:
                      type: array
                      minItems: 1
                      maxItems: 256
                      items:
                        type: string
                        maxLength: 122880
                    app:
                      type: string
                      pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                      maxLength: 253
                    handler:
                      type: string
                      minLength: 1
                      maxLength: 253
                    pool:
                      type: object
                      properties:
                        min:
                          type: integer
                          minimum: 0
                          maximum: 1000
                        max:
                          type: integer
                          minimum: 1
                          maximum: 1000
                        concurrency:
                          type: integer
                          minimum: 1
                          maximum: 256
                        idle:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        maxAttemptsPerProcess:
                          type: integer
                          minimum: 1
                          maximum: 1000000000
                        port:
                          type: integer
                          minimum: 1
                          maximum: 65535
                    env:
                      type: array
                      maxItems: 256
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    envFrom:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    resources:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    serviceAccountName:
                      type: string
                      minLength: 1
                      maxLength: 253
                    podTemplate:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    args:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    argsJson:
                      type: string
                      maxLength: 1300000
                    labels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 4096
                    timeout:
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                      maxLength: 4096
                    startTimeout:
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                      maxLength: 64
                    awaitTimeout:
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                      maxLength: 4096
                    runAt:
                      type: string
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                      maxLength: 4096
                    delay:
                      type: string
                      pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                      maxLength: 4096
                    external:
                      type: boolean
                    remind:
                      type: object
                      required:
                      - every
                      - handler
                      properties:
                        every:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                    worker:
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      maxLength: 63
                    http:
                      type: object
                      required:
                      - url
                      properties:
                        method:
                          type: string
                          enum:
                          - GET
                          - HEAD
                          - POST
                          - PUT
                          - PATCH
                          - DELETE
                          - OPTIONS
                        url:
                          type: string
                          maxLength: 8192
                        headers:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        body:
                          x-kubernetes-preserve-unknown-fields: true
                        ok:
                          type: array
                          maxItems: 100
                          items:
                            type: integer
                            minimum: 100
                            maximum: 599
                        okWhen:
                          type: string
                          minLength: 1
                          maxLength: 4096
                    resource:
                      type: object
                      properties:
                        manifest:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        deleteWithRun:
                          type: boolean
                        target:
                          type: object
                          required:
                          - apiVersion
                          - kind
                          properties:
                            apiVersion:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            kind:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            namespace:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            name:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            labels:
                              type: object
                              maxProperties: 64
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        patch:
                          x-kubernetes-preserve-unknown-fields: true
                        ignoreUnknownFields:
                          type: boolean
                        waitFor:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        failWhen:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        delete:
                          type: boolean
                    artifacts:
                      type: object
                      properties:
                        put:
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        get:
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        optional:
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        always:
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        text:
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 65536
                        git:
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: object
                            required:
                            - repo
                            properties:
                              repo:
                                type: string
                                maxLength: 4096
                              revision:
                                type: string
                                maxLength: 4096
                              depth:
                                type: integer
                                minimum: 0
                                maximum: 1000000
                              secret:
                                type: string
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                maxLength: 63
                        keep:
                          type: array
                          maxItems: 32
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                            maxLength: 63
                        publish:
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        workspace:
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 4096
                    when:
                      type: string
                      minLength: 1
                      maxLength: 4096
                    allowFailure:
                      type: boolean
                    workflow:
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      maxLength: 63
                    name:
                      type: string
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_]*[A-Za-z0-9])?$
                      maxLength: 63
                    deps:
                      type: array
                      maxItems: 5000
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9]([-A-Za-z0-9_]*[A-Za-z0-9])?$
                        maxLength: 63
                    rescue:
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                    compensate:
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        includeFailed:
                          type: boolean
                    cache:
                      type: object
                      required:
                      - key
                      properties:
                        key:
                          type: string
                          minLength: 1
                          maxLength: 1024
                        maxAge:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                    answer:
                      type: object
                      maxProperties: 256
                      additionalProperties:
                        type: object
                        properties:
                          type:
                            type: string
                            enum:
                            - string
                            - integer
                            - number
                            - boolean
                            - array
                            - object
                          default:
                            x-kubernetes-preserve-unknown-fields: true
                          required:
                            type: boolean
                          enum:
                            type: array
                            minItems: 1
                            maxItems: 1000
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                          description:
                            type: string
                            maxLength: 2000
                    forEach:
                      type: object
                      properties:
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                        range:
                          x-kubernetes-preserve-unknown-fields: true
                        uploaded:
                          type: boolean
                        batchSize:
                          type: integer
                          minimum: 1
                          maximum: 50000
                        parallelism:
                          type: integer
                          minimum: 1
                          maximum: 1000
                        maxFailures:
                          type: integer
                          minimum: 0
                          maximum: 10000000
                    daemon:
                      type: object
                      required:
                      - port
                      properties:
                        port:
                          type: integer
                          minimum: 1
                          maximum: 65535
                        path:
                          type: string
                          pattern: ^/[!-~]*$
                          maxLength: 1024
                    onStart:
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        when:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        allowFailure:
                          type: boolean
                        workflow:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                    finally:
                      type: object
                      properties:
                        queue:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{
                          maxLength: 4096
                        priority:
                          pattern: \$\{
                          minimum: 0
                          maximum: 9
                          maxLength: 4096
                          x-kubernetes-int-or-string: true
                        retry:
                          type: object
                          properties:
                            maxAttempts:
                              type: integer
                              minimum: 1
                              maximum: 10000
                            backoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            factor:
                              type: number
                              minimum: 1
                              maximum: 100
                            maxBackoff:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            jitter:
                              type: number
                              minimum: 0
                              maximum: 1
                            discardOn:
                              type: array
                              maxItems: 255
                              items:
                                type: integer
                                minimum: 1
                                maximum: 255
                            when:
                              type: string
                              maxLength: 4096
                            maxInterruptions:
                              type: integer
                              minimum: 0
                              maximum: 10000
                        output:
                          type: object
                          properties:
                            format:
                              type: string
                              enum:
                              - json
                              - text
                            store:
                              type: string
                              enum:
                              - ConfigMap
                              - Secret
                              - None
                            large:
                              type: boolean
                        podTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        failedPodTtl:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        image:
                          type: string
                          minLength: 1
                          maxLength: 512
                        command:
                          type: array
                          minItems: 1
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 122880
                        app:
                          type: string
                          pattern: ^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$
                          maxLength: 253
                        handler:
                          type: string
                          minLength: 1
                          maxLength: 253
                        pool:
                          type: object
                          properties:
                            min:
                              type: integer
                              minimum: 0
                              maximum: 1000
                            max:
                              type: integer
                              minimum: 1
                              maximum: 1000
                            concurrency:
                              type: integer
                              minimum: 1
                              maximum: 256
                            idle:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            maxAttemptsPerProcess:
                              type: integer
                              minimum: 1
                              maximum: 1000000000
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                        env:
                          type: array
                          maxItems: 256
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        envFrom:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          type: string
                          minLength: 1
                          maxLength: 253
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        argsJson:
                          type: string
                          maxLength: 1300000
                        labels:
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 4096
                        timeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        startTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                          maxLength: 64
                        awaitTimeout:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        runAt:
                          type: string
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{
                          maxLength: 4096
                        delay:
                          type: string
                          pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$|\$\{
                          maxLength: 4096
                        external:
                          type: boolean
                        remind:
                          type: object
                          required:
                          - every
                          - handler
                          properties:
                            every:
                              type: string
                              pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                              maxLength: 64
                            handler:
                              type: string
                              minLength: 1
                              maxLength: 253
                        worker:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                        http:
                          type: object
                          required:
                          - url
                          properties:
                            method:
                              type: string
                              enum:
                              - GET
                              - HEAD
                              - POST
                              - PUT
                              - PATCH
                              - DELETE
                              - OPTIONS
                            url:
                              type: string
                              maxLength: 8192
                            headers:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            body:
                              x-kubernetes-preserve-unknown-fields: true
                            ok:
                              type: array
                              maxItems: 100
                              items:
                                type: integer
                                minimum: 100
                                maximum: 599
                            okWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                        resource:
                          type: object
                          properties:
                            manifest:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            deleteWithRun:
                              type: boolean
                            target:
                              type: object
                              required:
                              - apiVersion
                              - kind
                              properties:
                                apiVersion:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                kind:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                namespace:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                labels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 4096
                            patch:
                              x-kubernetes-preserve-unknown-fields: true
                            ignoreUnknownFields:
                              type: boolean
                            waitFor:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            failWhen:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            delete:
                              type: boolean
                        artifacts:
                          type: object
                          properties:
                            put:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            get:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            optional:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            always:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            text:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 65536
                            git:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: object
                                required:
                                - repo
                                properties:
                                  repo:
                                    type: string
                                    maxLength: 4096
                                  revision:
                                    type: string
                                    maxLength: 4096
                                  depth:
                                    type: integer
                                    minimum: 0
                                    maximum: 1000000
                                  secret:
                                    type: string
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    maxLength: 63
                            keep:
                              type: array
                              maxItems: 32
                              items:
                                type: string
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                maxLength: 63
                            publish:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                            workspace:
                              type: object
                              maxProperties: 32
                              additionalProperties:
                                type: string
                                maxLength: 4096
                        when:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        allowFailure:
                          type: boolean
                        workflow:
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          maxLength: 63
                    serialKey:
                      type: string
                      minLength: 1
                      maxLength: 1024
                x-kubernetes-validations:
                - rule: size(self) > 500 || !self.exists(s, has(s.command) && has(s.handler) && !(has(s.pool) && has(s.pool.port)))
                  message: 'command and handler are both set on a step: keep one; `backstay lint` gives its line'
              targets:
                description: A step's name, a list of them, or an expression on `args`. Steps that these do not need are skipped.
                x-kubernetes-preserve-unknown-fields: true
              runLabels:
                description: Labels for the Workflow itself. Values may hold expressions on `args`.
                type: object
                maxProperties: 64
                additionalProperties:
                  type: string
                  minLength: 1
                  maxLength: 4096
              result:
                description: 'The run''s result: an expression, or a value that holds some.'
                x-kubernetes-preserve-unknown-fields: true
              onFailure:
                description: 'When a step fails: undo the run (the default), go on with other branches, or wait for a person.'
                type: string
                enum:
                - Compensate
                - Continue
                - Hold
              sequential:
                description: Each step waits for the one before it.
                type: boolean
              accumulate:
                description: A step's args are the Workflow's, overlaid by its ancestors' object outputs, then by its own.
                type: boolean
              parallelism:
                description: How many steps may be unfinished at once. No limit by default.
                type: integer
                minimum: 1
                maximum: 5000
              stepJobs:
                description: Make a Job that kubectl can see for every step, at any depth. Pooled steps are then much slower.
                type: boolean
              workspace:
                description: One volume that the steps share.
                type: object
                properties:
                  size:
                    description: The storage to claim. Default 1Gi.
                    type: string
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP])?$
                    maxLength: 32
                  storageClass:
                    description: The storage class. Default the cluster's.
                    type: string
                    maxLength: 253
                  accessMode:
                    description: Default ReadWriteOnce, which keeps the steps that run at once on one node.
                    type: string
                    enum:
                    - ReadWriteOnce
                    - ReadWriteMany
              deadline:
                description: How long the run may take before it is stopped and undone. The undo has its own time.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              unique:
                description: Drop this run if an equal one came first. Its `key` may hold `${...}`.
                type: object
                properties:
                  key:
                    description: What makes two the same. By default the program and its args.
                    type: string
                    minLength: 1
                    maxLength: 1024
                  period:
                    description: How long after the original's creation. By default, until the original finishes.
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  replace:
                    description: Drop the earlier one instead, so that the newest args win. If it is running, run after it.
                    type: boolean
              serialKey:
                description: Jobs and Workflows with the same key run one at a time, in order of arrival. May hold `${...}`.
                type: string
                minLength: 1
                maxLength: 1024
              serialLimit:
                description: How many runs may hold its `serialKey` at once. Default 1.
                type: integer
                minimum: 1
                maximum: 1000
              ttl:
                description: Delete the run, with all that it made, this long after it is Completed, Cancelled or Compensated.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              failedTtl:
                description: Delete the run this long after it is Failed or CompensationFailed. By default it stays.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              template:
                description: A WorkflowTemplate to run, in place of `steps`. The fields set here overlay its own.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                maxLength: 63
              suspend:
                description: While true, no new attempt starts. An undo is not held back.
                type: boolean
              cancel:
                description: Set to true to stop the run and undo it.
                type: boolean
              link:
                description: Set by the operator on the Workflows that it makes. Do not write it.
                type: object
                required:
                - role
                properties:
                  role:
                    description: Its role under its parent.
                    type: string
                    enum:
                    - step
                    - undo
                    - finally
                    - rescue
                    - remind
                    - children
                    - subflow
                    - detached
                    - entries
                  parent:
                    description: The Workflow or Job that waits for it.
                    type: object
                    required:
                    - apiVersion
                    - kind
                    - name
                    - uid
                    properties:
                      apiVersion:
                        description: The owner's group and version.
                        type: string
                      kind:
                        description: The owner's kind.
                        type: string
                      name:
                        description: The owner's name.
                        type: string
                      uid:
                        description: The owner's UID.
                        type: string
                  workflow:
                    description: The name of the outermost run.
                    type: string
                  step:
                    description: The step that it runs or undoes.
                    type: string
                  batch:
                    description: The number of its batch in a fan-out.
                    type: integer
                  span:
                    description: The indexes of its first and last item, if it carries only part of its batch.
                    type: array
                    minItems: 2
                    maxItems: 2
                    items:
                      type: integer
                  batched:
                    description: Whether its data holds many items.
                    type: boolean
                  automatic:
                    description: Whether its fan-out sizes its own batches, from how long its Jobs take.
                    type: boolean
                  handedOn:
                    description: Whether its item had a first attempt in a batch, whose result is in its data.
                    type: boolean
                  round:
                    description: How often its run had been retried when it was made.
                    type: integer
                  key:
                    description: The idempotency key. For a Workflow, that of the Job that made it.
                    type: string
                  data:
                    description: For a Job, its resolved args and other input. For a Workflow, its spec.
                    type: string
                    maxLength: 1300000
                  secret:
                    description: Whether it can read an output that is stored as a Secret.
                    type: boolean
                  anchor:
                    description: The owner of the Workflows that this Job starts, so that they outlive it.
                    type: object
                    required:
                    - apiVersion
                    - kind
                    - name
                    - uid
                    properties:
                      apiVersion:
                        description: The owner's group and version.
                        type: string
                      kind:
                        description: The owner's kind.
                        type: string
                      name:
                        description: The owner's name.
                        type: string
                      uid:
                        description: The owner's UID.
                        type: string
                  keeper:
                    description: The owner of its stored output. By default the Job itself.
                    type: object
                    required:
                    - apiVersion
                    - kind
                    - name
                    - uid
                    properties:
                      apiVersion:
                        description: The owner's group and version.
                        type: string
                      kind:
                        description: The owner's kind.
                        type: string
                      name:
                        description: The owner's name.
                        type: string
                      uid:
                        description: The owner's UID.
                        type: string
                  template:
                    description: The sub-flow that it calls.
                    type: string
                  daemon:
                    description: Its step's, if its command is a server.
                    type: object
                    required:
                    - port
                    properties:
                      port:
                        description: The port that it listens on. It is ready once that accepts a connection.
                        type: integer
                        minimum: 1
                        maximum: 65535
                      path:
                        description: If set, it is ready once an HTTP GET of this path gives 2xx or 3xx.
                        type: string
                        pattern: ^/[!-~]*$
                        maxLength: 1024
                  undo:
                    description: The Workflows to undo before its own program runs.
                    type: array
                    items:
                      type: string
                  cacheEntry:
                    description: 'For an undo: the id of its step''s entry in the step cache, which it drops.'
                    type: string
                  every:
                    description: 'For a reminder: how long after each run it is due again.'
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  keepFailed:
                    description: Whether its children are not undone when one fails, because its run may go on or be retried.
                    type: boolean
                  defaults:
                    description: Its worker's defaults, for its children.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  stepJobs:
                    description: Whether a run above it has `stepJobs`.
                    type: boolean
                  workspace:
                    description: The claim of the run's shared volume.
                    type: string
                  nestedIn:
                    description: The steps and items above it, joined by dots. It outlasts their Jobs, which a fan-out deletes.
                    type: string
                  depth:
                    description: How deeply it is nested.
                    type: integer
                    minimum: 0
                    maximum: 17
                  heldKeys:
                    description: Digests of the serial keys that the Jobs and Workflows above it hold.
                    type: array
                    items:
                      type: string
                x-kubernetes-map-type: atomic
            x-kubernetes-validations:
            - rule: 'has(self.steps) ? !has(self.template) : has(self.template) || has(self.link)'
              message: set exactly one of steps and template
            - rule: has(self.steps) == has(oldSelf.steps) && has(self.template) == has(oldSelf.template) && (!has(self.template) || self.template == oldSelf.template) && self.?sequential.orValue(false) == oldSelf.?sequential.orValue(false) && self.?finally.orValue([]).size() == oldSelf.?finally.orValue([]).size()
              message: 'a run''s graph (steps, finally, template, sequential) is fixed: create a new Workflow to change it; pod settings, timeout, retry, cancel and ttl may change'
          status:
            description: Where the run is, and why.
            type: object
            properties:
              reason:
                description: Why it is in this phase.
                type: string
              message:
                description: The reason in words.
                type: string
              conditions:
                description: Complete, Failed and Finished.
                type: array
                items:
                  description: A condition, for `kubectl wait` and GitOps tools.
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      description: Complete, Failed or Finished; and Reconciling or Stalled while those hold.
                      type: string
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                    reason:
                      description: The object's reason or phase when the condition last changed.
                      type: string
                    message:
                      description: The object's message at that time.
                      type: string
                    lastTransitionTime:
                      description: When it last changed.
                      type: string
                      format: date-time
              observedGeneration:
                description: The generation of the spec that this status answers.
                type: integer
              arrival:
                description: Its place in the order of arrival.
                type: integer
              startedAt:
                description: When it first started.
                type: string
                format: date-time
              finishedAt:
                description: When it became final.
                type: string
                format: date-time
              deadSpans:
                description: The times between its ends and its retries, oldest first. How long it took leaves them out.
                type: array
                maxItems: 10
                items:
                  description: A time for which a Job or Workflow was final, before a request started it again.
                  type: object
                  required:
                  - since
                  - until
                  properties:
                    since:
                      description: When it became final.
                      type: string
                      format: date-time
                    until:
                      description: When it was started again.
                      type: string
                      format: date-time
              serialKey:
                description: A digest of its serial key.
                type: string
              serialLimit:
                description: Its `serialLimit`.
                type: integer
              holdsKey:
                description: Whether it holds its serial key.
                type: boolean
              uniqueKey:
                description: A digest of its unique key.
                type: string
              uniqueUntil:
                description: When its unique period ends.
                type: string
                format: date-time
              uniqueReplaces:
                description: Whether it replaces earlier ones with its unique key.
                type: boolean
              duplicateOf:
                description: The original, or the later call that replaced it, if this was dropped as a duplicate.
                type: string
              request:
                description: The answer to the last request.
                type: object
                required:
                - id
                - accepted
                properties:
                  id:
                    description: The request's id.
                    type: string
                  accepted:
                    description: Whether it was carried out.
                    type: boolean
                  reason:
                    description: 'Why it was refused: AlreadyAnswered, TooLate, AskTheJob if the step has started, or Gone.'
                    type: string
                  message:
                    description: Why not.
                    type: string
              phase:
                description: Pending, Running, Held, Compensating, Completed, Failed, Cancelled, Compensated or CompensationFailed.
                type: string
                enum:
                - Pending
                - Running
                - Held
                - Compensating
                - Completed
                - Failed
                - Cancelled
                - Compensated
                - CompensationFailed
              progress:
                description: Steps finished, of all.
                type: string
              items:
                description: Items finished, of all, in the run's fan-outs.
                type: string
              failedItems:
                description: How many of those items failed.
                type: integer
              failedStep:
                description: The first step that failed.
                type: string
              result:
                description: The ConfigMap or Secret that holds the result. Absent when the result is null.
                type: string
                maxLength: 1300000
              deadlineAt:
                description: When the deadline passes.
                type: string
                format: date-time
              ttl:
                description: The `ttl` that it started with, which may be its template's.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              failedTtl:
                description: The `failedTtl` that it started with, likewise.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              undoable:
                description: Whether any step that started has an undo.
                type: boolean
              anchor:
                description: Holds the spec, Workers and templates that the run started with, and owns its Jobs and outputs.
                type: object
                required:
                - apiVersion
                - kind
                - name
                - uid
                properties:
                  apiVersion:
                    description: The owner's group and version.
                    type: string
                  kind:
                    description: The owner's kind.
                    type: string
                  name:
                    description: The owner's name.
                    type: string
                  uid:
                    description: The owner's UID.
                    type: string
              journalled:
                description: Whether its pooled steps and its sub-flows are in the namespace's Journal, and are not API objects.
                type: boolean
              finalizerUntil:
                description: It keeps its finalizer until then, since a request to create its anchor got no answer.
                type: string
                format: date-time
              ledger:
                description: The run's record of its steps. `backstay get` shows it.
                type: string
                maxLength: 1300000
            x-kubernetes-map-type: atomic
            default:
              observedGeneration: -1
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
        x-kubernetes-validations:
        - rule: '!has(self.spec.steps) || !has(oldSelf.spec.steps) || has(self.status) != has(oldSelf.status) || has(self.status) && self.status != oldSelf.status || (size(self.spec.steps) == size(oldSelf.spec.steps) && (size(self.spec.steps) > 500 || self.spec.steps.map(s, s.name) == oldSelf.spec.steps.map(s, s.name)))'
          message: 'a run''s graph (its steps'' number, names and order) is fixed: create a new Workflow to change it; pod settings, timeout, retry, cancel and ttl may change'
          fieldPath: .spec.steps
        - rule: '!has(self.spec.steps) || !has(oldSelf.spec.steps) || has(self.status) != has(oldSelf.status) || has(self.status) && self.status != oldSelf.status || (size(self.spec.steps) == size(oldSelf.spec.steps) && (size(self.spec.steps) > 500 || self.spec.steps.map(s, s.?deps.orValue([])) == oldSelf.spec.steps.map(s, s.?deps.orValue([]))))'
          message: 'a run''s graph (its steps'' deps) is fixed: create a new Workflow to change it; pod settings, timeout, retry, cancel and ttl may change'
          fieldPath: .spec.steps
        - rule: '!has(self.spec.finally) || !has(oldSelf.spec.finally) || has(self.status) != has(oldSelf.status) || has(self.status) && self.status != oldSelf.status || (size(self.spec.finally) == size(oldSelf.spec.finally) && (size(self.spec.finally) > 500 || self.spec.finally.map(s, s.name) == oldSelf.spec.finally.map(s, s.name)))'
          message: 'a run''s graph (its steps'' number, names and order) is fixed: create a new Workflow to change it; pod settings, timeout, retry, cancel and ttl may change'
          fieldPath: .spec.finally
        - rule: '!has(self.spec.finally) || !has(oldSelf.spec.finally) || has(self.status) != has(oldSelf.status) || has(self.status) && self.status != oldSelf.status || (size(self.spec.finally) == size(oldSelf.spec.finally) && (size(self.spec.finally) > 500 || self.spec.finally.map(s, s.?deps.orValue([])) == oldSelf.spec.finally.map(s, s.?deps.orValue([]))))'
          message: 'a run''s graph (its steps'' deps) is fixed: create a new Workflow to change it; pod settings, timeout, retry, cancel and ttl may change'
          fieldPath: .spec.finally
