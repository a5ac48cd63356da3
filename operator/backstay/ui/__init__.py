"""The dashboard: a page, and the loopback server that feeds it from a client."""
