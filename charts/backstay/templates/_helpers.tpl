{{/* The installation's name. It leaves room for the longest suffix within 63 characters. */}}
{{- define "backstay.fullname" -}}
{{- ternary .Release.Name (printf "%s-backstay" .Release.Name) (contains "backstay" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "backstay.labels" -}}
app.kubernetes.io/name: backstay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "backstay.selector" -}}
app.kubernetes.io/name: backstay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end }}

{{/* The metadata of an object that is named after the installation and lives beside the operator. */}}
{{- define "backstay.metadata" -}}
name: {{ include "backstay.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "backstay.labels" . | nindent 2 }}
{{- end }}

{{/* A role and its binding to the operator: cluster-wide, or in `namespace` if that is given. */}}
{{- define "backstay.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s-%s" (include "backstay.fullname" .root) .suffix }}
{{- range $object := list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "backstay.labels" $.root | nindent 4 }}
{{- if eq $object $kind }}
rules:
  {{- include $.rules $.root | trim | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "backstay.fullname" $.root }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
