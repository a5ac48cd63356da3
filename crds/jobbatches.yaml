# Generated from the models by `python -m backstay.api.generate.crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobbatches.backstay.dev
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  group: backstay.dev
  scope: Namespaced
  names:
    kind: JobBatch
    listKind: JobBatchList
    plural: jobbatches
    singular: jobbatch
    shortNames:
    - bbatch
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
    - name: Entries
      type: string
      jsonPath: .status.items
    - name: Discarded
      type: integer
      jsonPath: .status.failedItems
    - name: Queue
      type: string
      jsonPath: .status.queue
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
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
        description: One task, and the args of many Jobs.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            description: '`backstay.dev/v1alpha1`.'
            type: string
          kind:
            description: '`JobBatch`.'
            type: string
          spec:
            description: One task, and the args of each Job that runs it.
            type: object
            required:
            - task
            properties:
              task:
                description: What every entry runs. An entry's args are laid over the task's.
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
                x-kubernetes-validations:
                - rule: '!(has(self.command) && has(self.handler)) || has(self.pool) && has(self.pool.port)'
                  message: 'command and handler are both set: keep one'
              args:
                description: The args of each entry. The entry at position 3 is the Job `NAME-3`.
                type: array
                minItems: 1
                maxItems: 10000
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              argsJson:
                description: 'In place of `args`: that list as JSON text, which arrives exactly. In a batch that the client made, a long text is kept in a ConfigMap, which this then names.'
                type: string
                maxLength: 1300000
              cancel:
                description: Set to true to stop every entry that has not finished.
                type: boolean
              stop:
                description: 'Single entries to cancel or delete, by position, as in `{"3": Cancel}`. A cancel makes a Job of an entry that was cancelled or discarded in the batch.'
                type: object
                maxProperties: 10000
                additionalProperties:
                  type: string
                  enum:
                  - Cancel
                  - Delete
              ttl:
                description: Delete the batch this long after it finishes. The entries that have become Jobs stay.
                type: string
                pattern: ^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$
                maxLength: 64
            x-kubernetes-validations:
            - rule: has(self.args) != has(self.argsJson)
              message: set exactly one of args and argsJson
            - rule: 'has(self.args) ? has(oldSelf.args) && size(self.args) == size(oldSelf.args) : has(oldSelf.argsJson) && (!has(self.argsJson) || self.argsJson == oldSelf.argsJson || self.argsJson.startsWith(''configmap/''))'
              message: 'a batch''s entries are fixed: create a new JobBatch'
          status:
            description: How far its entries are.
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
              phase:
                description: Completed once every entry has ended. Failed if any was Discarded, or its spec cannot be read.
                type: string
                enum:
                - Pending
                - Running
                - Completed
                - Cancelled
                - Failed
              startedAt:
                description: When its first entries were given to a pool, or became Jobs.
                type: string
                format: date-time
              finishedAt:
                description: When it became final.
                type: string
                format: date-time
              dueAt:
                description: The earliest start of its entries.
                type: string
                format: date-time
              queue:
                description: Its queue, once its worker's defaults are applied.
                type: string
              items:
                description: Entries that have ended, of all.
                type: string
              failedItems:
                description: Entries that were Discarded.
                type: integer
              ledger:
                description: What has become of each entry.
                type: string
                maxLength: 1300000
              carriers:
                description: By number, the Jobs that now carry entries to a pool, each with its first and last position.
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: integer
              journalled:
                description: Whether its carriers are in the namespace's Journal, and are not API objects.
                type: boolean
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
        - rule: size(self.metadata.name) <= 58
          message: its name begins each entry's, so it may have 58 characters
