"""The kinds of object that Backstay reads and writes, and where the API keeps them."""

from dataclasses import dataclass

from backstay.api.names import API_VERSION


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    api_version: str
    plural: str
    short: str = ""


JOB = Kind("Job", API_VERSION, "jobs", "bjob")
WORKFLOW = Kind("Workflow", API_VERSION, "workflows", "bwf")
JOB_BATCH = Kind("JobBatch", API_VERSION, "jobbatches", "bbatch")
WORKER = Kind("Worker", API_VERSION, "workers", "bworker")
QUEUE = Kind("Queue", API_VERSION, "queues", "bqueue")
TEMPLATE = Kind("WorkflowTemplate", API_VERSION, "workflowtemplates", "bwft")
SCHEDULE = Kind("Schedule", API_VERSION, "schedules", "bsched")
OWN = (WORKER, TEMPLATE, QUEUE, WORKFLOW, JOB, JOB_BATCH, SCHEDULE)
RUNS = (JOB, WORKFLOW)
WORK = (*RUNS, JOB_BATCH)
JOURNAL = Kind("Journal", API_VERSION, "journals")
"""Written by the operator alone, and never part of a manifest."""

CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
SECRET = Kind("Secret", "v1", "secrets")
CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
EVENT = Kind("Event", "v1", "events")
POD = Kind("Pod", "v1", "pods")
SERVICE = Kind("Service", "v1", "services")

BY_NAME = {kind.name: kind for kind in (*OWN, JOURNAL, CONFIG_MAP, SECRET, CLAIM, EVENT, POD)}

DEFAULT_STATUS = {"observedGeneration": -1}
"""What the API server shows until the operator writes a status. Flux would take no status for healthy."""
