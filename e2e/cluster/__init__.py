"""A disposable test cluster with the project's images and chart: `python -m e2e.cluster --help`."""
