"""Steps that run the handlers of `dashboard_app`."""


def step(name, handler="echo", *deps, undo=None, **fields):
    compensate = {"compensate": {"handler": undo}} if undo else {}
    return {"name": name, "worker": "app", "handler": handler, "deps": [*deps], **compensate, **fields}


def gate(name, *deps):
    return {"name": name, "external": True, "deps": [*deps]}
