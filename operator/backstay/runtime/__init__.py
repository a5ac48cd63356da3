"""Drives the engine: watches feed a cache, a work queue runs reconcilers, and a gateway serves workers."""
