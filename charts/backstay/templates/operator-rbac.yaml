{{- define "backstay.rules.work" }}
- apiGroups: [backstay.dev]
  resources: [jobs, workflows]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [backstay.dev]
  resources: [jobbatches]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [backstay.dev]
  resources: [journals]
  verbs: [get, list, create, update, patch, delete]
- apiGroups: [backstay.dev]
  resources: [queues, schedules, workers, workflowtemplates]
  verbs: [get, list, watch]
- apiGroups: [backstay.dev]
  resources: [jobs/status, jobbatches/status, workflows/status, queues/status, schedules/status]
  verbs: [update, patch]
# Some clusters ask for this before an owner reference may block deletion.
- apiGroups: [backstay.dev]
  resources: [jobs/finalizers, jobbatches/finalizers, workflows/finalizers, schedules/finalizers]
  verbs: [update, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/log, namespaces]
  verbs: [get]
# Inputs, outputs and workspaces, by name.
- apiGroups: [""]
  resources: [configmaps, secrets, persistentvolumeclaims]
  verbs: [get, create, patch, delete]
# Kept logs are counted against their budget. Secrets are never listed.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create]
# Only a pod's Events say that its volume cannot be mounted.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
{{- end }}

{{- define "backstay.rules.tokens" }}
# The gateway checks the token of each worker that calls it.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- if and (.Values.objectStore).url (not (.Values.objectStore).cluster) }}
# This namespace's UID tells the cluster's objects in the store from another's.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}
{{- end }}

{{- define "backstay.rules.own" }}
{{- $name := include "backstay.fullname" . }}
# Kubernetes cannot limit a create to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}]
  verbs: [get, update, patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ $name }}-gateway]
  verbs: [get, update, patch]
- apiGroups: [""]
  resources: [services]
  resourceNames: [{{ $name }}]
  verbs: [get]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "backstay.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- include "backstay.grant" (dict "root" . "suffix" "own" "rules" "backstay.rules.own" "namespace" .Release.Namespace) }}
{{- include "backstay.grant" (dict "root" . "suffix" "tokens" "rules" "backstay.rules.tokens") }}
{{- range .Values.namespaces | default (list "") }}
{{- include "backstay.grant" (dict "root" $ "suffix" "work" "rules" "backstay.rules.work" "namespace" .) }}
{{- end }}
