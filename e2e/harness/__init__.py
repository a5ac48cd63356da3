"""What the cluster tests drive the cluster with."""
