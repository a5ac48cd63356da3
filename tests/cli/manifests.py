def resource(kind, name, **spec):
    return {"apiVersion": "backstay.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def workflow(*steps, name="run", **spec):
    return resource("Workflow", name, steps=list(steps), **{"retry": {"maxAttempts": 1}, **spec})


def shell(script, **task):
    return {"command": ["sh", "-c", script], **task}


def step(name, script="true", **task):
    return {"name": name, **shell(script, **task)}


WORKER = resource("Worker", "app", image="app", app="cli_app", pool={}, retry={"maxAttempts": 1})
