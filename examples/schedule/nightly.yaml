# A run at 02:30 in Paris every night. A tick is skipped if the last run is still going.
apiVersion: backstay.dev/v1alpha1
kind: Schedule
metadata:
  name: nightly
spec:
  cron: "30 2 * * *"
  timeZone: Europe/Paris
  overlap: Skip
  workflow:
    steps:
      - name: report
        image: busybox:1.37
        # The time of the tick, which stays the same however late the run starts.
        args: {until: "${workflow.scheduledAt}"}
        command: [sh, -c, 'printf "sales until %s" "$ARG_UNTIL" > "$BACKSTAY_OUTPUT"']
        output: {format: text}
    result: ${steps.report.output}
