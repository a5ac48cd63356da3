apiVersion: v2
name: backstay
description: "A Kubernetes operator for jobs and sagas: millisecond steps, and an undo that always runs."
type: application
version: 0.2.0
appVersion: 0.2.0
# ValidatingAdmissionPolicy, which confines the enqueuer role, is stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [jobs, queue, saga, workflow, operator]
