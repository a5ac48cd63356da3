{{- /* Helm never upgrades a chart's crds/ folder, so the definitions are rendered as ordinary objects. */}}
{{- if .Values.crds.enabled }}
{{- range $file, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $file | fromYaml }}
{{- /* Deleting a definition would delete every run in the cluster, undoing nothing. */}}
{{- $kept := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
---
{{ merge $crd $kept | toYaml }}
{{- end }}
{{- end }}
