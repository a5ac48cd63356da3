"""One client on a Store, and one Report model, under the CLI, the dashboard and the test helpers."""
