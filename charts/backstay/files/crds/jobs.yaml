# Generated from the models by `python -m backstay.api.generate.crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.backstay.dev
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  group: backstay.dev
  scope: Namespaced
  names:
    kind: Job
    listKind: JobList
    plural: jobs
    singular: job
    shortNames:
    - bjob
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
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Attempts
      type: integer
      jsonPath: .status.attempts
    - name: Queue
      type: string
      jsonPath: .status.queue
    - name: Priority
      type: integer
      jsonPath: .status.priority
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Pod
      type: string
      jsonPath: .status.pod
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    subresources:
      status: {}
    selectableFields:
    - jsonPath: .status.phase
    schema:
      openAPIV3Schema:
        description: One unit of work and its attempts.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            description: '`backstay.dev/v1alpha1`.'
            type: string
          kind:
            description: '`Job`.'
            type: string
          spec:
            description: A task, and when it may run.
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
              deps:
                description: Jobs in this namespace to wait for. If one fails, this Job is Cancelled until that is replayed.
                type: array
                maxItems: 100
                items:
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  maxLength: 63
              depOutputsJson:
                description: The outputs of deps that have completed, by name, as JSON text. Those Jobs need no longer exist.
                type: string
                maxLength: 1300000
              rescue:
                description: Runs when the attempts are spent. If it completes, its output stands for this Job's.
                type: object
                properties:
                  queue:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    maxLength: 63
                  priority:
                    type: integer
                    minimum: 0
                    maximum: 9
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
                      maxLength: 63
                  timeout:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  startTimeout:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  awaitTimeout:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
                  runAt:
                    type: string
                    format: date-time
                  delay:
                    type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                    maxLength: 64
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
              unique:
                description: Drop this Job if an equal one came first.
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
                description: Jobs and Workflows with the same key run one at a time, in order of arrival.
                type: string
                minLength: 1
                maxLength: 1024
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
              cancel:
                description: Set to true to stop the Job.
                type: boolean
              ttl:
                description: Delete the Job this long after it finishes, unless it is Discarded.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              failedTtl:
                description: Delete the Job this long after it is Discarded. By default it stays in the dead set.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
              link:
                description: Set by the operator on the Jobs that it makes. Do not write it.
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
            - rule: '!(has(self.command) && has(self.handler)) || has(self.pool) && has(self.pool.port)'
              message: 'command and handler are both set: keep one'
          status:
            description: Where the Job is, and why.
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
                description: Scheduled, Available, Executing, Retryable, Awaiting, Completed, Discarded or Cancelled.
                type: string
                enum:
                - Scheduled
                - Available
                - Executing
                - Retryable
                - Awaiting
                - Completed
                - Discarded
                - Cancelled
              queue:
                description: Its queue, once its worker's defaults are applied.
                type: string
              priority:
                description: Its priority, likewise.
                type: integer
              tenant:
                description: The value of its queue's partition label when it last asked for a slot. Empty if it has none.
                type: string
              attempts:
                description: Attempts spent, with the one that is executing. Snoozes and interruptions spend none.
                type: integer
              maxAttempts:
                description: The limit on attempts, once a replay has changed it.
                type: integer
              attemptsBefore:
                description: The attempts spent before the last replay. They do not lengthen the backoff.
                type: integer
              launches:
                description: Attempts ever started. No number is used twice.
                type: integer
              interruptions:
                description: Attempts lost to eviction, preemption or a lost pod.
                type: integer
              replays:
                description: How often it has been replayed.
                type: integer
              replayedAt:
                description: When it was last replayed, or revived by the replay of a dep.
                type: string
                format: date-time
              round:
                description: The number of the last retry of its run that it has carried out.
                type: integer
              dueAt:
                description: The earliest start of the next attempt.
                type: string
                format: date-time
              attemptedAt:
                description: When the last attempt was admitted.
                type: string
                format: date-time
              attempt:
                description: The attempt that is executing.
                type: object
                required:
                - pod
                - queue
                properties:
                  pod:
                    description: The pod that it runs in.
                    type: string
                  pool:
                    description: The pool that the pod belongs to.
                    type: string
                  queue:
                    description: The queue whose slot it holds.
                    type: string
                  handler:
                    description: The handler that it runs, if it is not a command.
                    type: string
                  stop:
                    description: Why it is being stopped.
                    type: string
                  stopMessage:
                    description: That reason in words.
                    type: string
                  progress:
                    description: How far it says that it is.
                    type: object
                    required:
                    - done
                    - at
                    properties:
                      done:
                        description: How much is done.
                        type: number
                      total:
                        description: Of how much.
                        type: number
                      message:
                        description: What it is doing.
                        type: string
                      at:
                        description: When this was recorded.
                        type: string
                        format: date-time
                  settled:
                    description: 'For an automatic batch with a slow item: how many items before that one have their results stored.'
                    type: integer
              attemptItems:
                description: How many items of its batch the last attempt was given.
                type: integer
              lastItemGiven:
                description: The highest index of an item that any attempt was given. Later items have not started.
                type: integer
              lastItem:
                description: The index of the last item that an automatic batch keeps. It has given the rest back to its fan-out.
                type: integer
              timing:
                description: 'For a fan-out that sizes its own batches: what its items took.'
                type: object
                required:
                - items
                - seconds
                - bytes
                properties:
                  items:
                    description: How many ended.
                    type: integer
                  seconds:
                    description: Their time in all.
                    type: number
                  bytes:
                    description: The size of their outputs.
                    type: integer
              isolation:
                description: Set after a kill or a crash that other work may have caused. It then shares no pod.
                type: object
                required:
                - items
                - suspects
                properties:
                  items:
                    description: The most items of its batch that the next attempt carries.
                    type: integer
                  suspects:
                    description: How many of its next items include one that may have caused the kill.
                    type: integer
              pod:
                description: The pod of the last attempt.
                type: string
              awaiting:
                description: What it waits for.
                type: object
                required:
                - 'on'
                - since
                properties:
                  'on':
                    description: The undo of its step's children, its own children, an answer from outside, or its rescue.
                    type: string
                    enum:
                    - Undo
                    - Children
                    - External
                    - Rescue
                  since:
                    description: When the wait began.
                    type: string
                    format: date-time
                  name:
                    description: The Workflow or Job, once it has been created.
                    type: string
                  request:
                    description: The id of the request that the Workflow must answer first.
                    type: string
                  stop:
                    description: Why the awaited Workflow or Job is being stopped.
                    type: string
                  ending:
                    description: Whether the wait for an answer is over, and only its reminder has yet to stop.
                    type: boolean
              errors:
                description: The last failures, oldest first.
                type: array
                maxItems: 5
                items:
                  description: How one attempt failed.
                  type: object
                  required:
                  - attempt
                  - at
                  - reason
                  - message
                  properties:
                    attempt:
                      description: The attempt's number.
                      type: integer
                    at:
                      description: When it ended.
                      type: string
                      format: date-time
                    reason:
                      description: The kind of failure.
                      type: string
                    message:
                      description: The exception, or the exit code.
                      type: string
                    detail:
                      description: The traceback, or the end of the log.
                      type: string
                    exitCode:
                      description: The command's exit code.
                      type: integer
                    pod:
                      description: The pod that it ran in.
                      type: string
              output:
                description: The ConfigMap or Secret that holds the output. Absent when the output is null.
                type: string
                maxLength: 1300000
              tainted:
                description: Whether one of its `deps` has an output that is stored as a Secret.
                type: boolean
              ran:
                description: Whether its program may have started.
                type: boolean
              uncertain:
                description: 'Whether an attempt may have had effects: it succeeded, or it ended without reporting failure.'
                type: boolean
              returned:
                description: Whether its program has reported success.
                type: boolean
              children:
                description: The children that it registered, until they have been created.
                type: string
                maxLength: 1300000
              group:
                description: The Workflow that runs its children or its sub-flow.
                type: string
              groupDone:
                description: Whether that Workflow has completed.
                type: boolean
              rescue:
                description: The Job that rescues it.
                type: string
              undoable:
                description: The Workflows under it that have something to undo.
                type: array
                items:
                  type: string
              undone:
                description: 'For an undo: whether its step''s children and sub-flow have been undone.'
                type: boolean
              cacheEntry:
                description: The id of the entry in the step cache that its output goes to.
                type: string
              repeats:
                description: 'For a reminder: how many times it has run to its end.'
                type: integer
              verdict:
                description: A completion from outside that came early.
                type: object
                properties:
                  output:
                    description: Where its output is.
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
