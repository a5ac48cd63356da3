# Provisions a tenant with shell scripts that share a volume. If the approval is refused, they are rolled back.
apiVersion: backstay.dev/v1alpha1
kind: Workflow
metadata:
  name: tenant
spec:
  args: {tenant: acme, plan: enterprise}
  workspace: {size: 10Mi}
  workers:
    shell: {image: "busybox:1.37", output: {format: text}}
  sequential: true
  accumulate: true
  steps:
    - name: configure
      worker: shell
      command:
        - sh
        - -ec
        - printf '%s on the %s plan' "$ARG_TENANT" "$ARG_PLAN" > "$BACKSTAY_WORKSPACE/config"
      # An undo may follow a step that got halfway, and may be repeated: hence `rm -f`.
      compensate:
        command:
          - sh
          - -ec
          - |
            cd "$BACKSTAY_WORKSPACE"
            rm -fv config > "$BACKSTAY_OUTPUT"
    - name: database
      worker: shell
      command:
        - sh
        - -ec
        - |
          cd "$BACKSTAY_WORKSPACE"
          mkdir -p database
          cp config database/owner
      compensate:
        command:
          - sh
          - -ec
          - |
            cd "$BACKSTAY_WORKSPACE"
            rm -rfv database > "$BACKSTAY_OUTPUT"
    # With no program, this is a gate. It holds no pod while it waits.
    - name: approve
      external: true
      when: "${args.plan != 'trial'}"
      awaitTimeout: 3d
    - name: activate
      worker: shell
      command:
        - sh
        - -ec
        - |
          owner=$(cat "$BACKSTAY_WORKSPACE/database/owner")
          printf '%s is live' "$owner" > "$BACKSTAY_OUTPUT"
  result: ${steps.activate.output}
