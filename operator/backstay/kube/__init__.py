"""The ports on Kubernetes, and the operator's process."""
