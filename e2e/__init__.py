"""Tests that need a real cluster, and the means to start one."""
