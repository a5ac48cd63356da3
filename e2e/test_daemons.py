"""A daemon's pod, and a step's hook."""

from e2e.harness.stage import ONCE, ending, shell

# The first start fails, the second attempt serves, and its container exits when /cgi-bin/die is read.
SERVER = """
grep -q '"attempt": *1[,}]' "$BACKSTAY_INPUT" && exit 7
mkdir -p /tmp/www/cgi-bin && cd /tmp/www && cat /proc/sys/kernel/random/uuid > life
printf '#!/bin/sh\\nkillall httpd\\n' > cgi-bin/die && chmod +x cgi-bin/die
httpd -f -p 8080
"""
CLIENT = """
first=$(wget -qO- "$ARG_AT/life") || exit 1
wget -qO- "$ARG_AT/cgi-bin/die"
until now=$(wget -T1 -qO- "$ARG_AT/life") && [ "$now" != "$first" ]; do sleep 0.2; done
exit 3
"""


def test_a_daemon_is_restarted_serves_a_hook_and_the_undo_and_goes_with_its_run(stage):
    server = {"name": "server", **shell(SERVER), "daemon": {"port": 8080, "path": "/life"}}
    at, fetch = {"at": "${steps.server.output.url}"}, shell('wget -qO- "$ARG_AT/life"') | {"retry": ONCE}
    client = {"name": "client", **shell(CLIENT), "args": at, "retry": ONCE, "compensate": fetch}
    hook = fetch | {"args": at, "when": "${steps.client.error.exitCode == 3}"}

    run = stage.run("served", server, client | {"deps": ["server"], "finally": hook})

    assert ending(stage.finished(run)) == ("Compensated", "StepFailed")
    steps = stage.client.get("workflow/served").steps
    assert [error.exit_code for error in steps["server"].errors] == [7]
    assert steps["client-finally"].phase == "Completed"
    stage.until_none("pods", labelSelector="backstay.dev/step=server")


def test_the_address_of_a_deleted_daemon_is_handed_to_no_step(stage):
    server = {"name": "server", **shell("httpd -f -p 8080"), "daemon": {"port": 8080}}
    show = shell('printf \'"%s"\' "$ARG_AT" > "$BACKSTAY_OUTPUT"')
    show["args"] = {"at": "${steps.server.output.host}"}
    steps = server, {"name": "wait", "external": True}, {"name": "client", **show}
    run = stage.run("lost", *steps, sequential=True, **{"finally": [{"name": "last", **show}]})
    stage.api.wait_for_list(stage.path("jobs"), bool, labelSelector="backstay.dev/step=wait")

    [pod] = stage.list("pods", labelSelector="backstay.dev/step=server")
    stage.api.delete(stage.path("pods", pod["metadata"]["name"]))
    stage.until_none("pods", labelSelector="backstay.dev/step=server")
    stage.client.complete("workflow/lost", step="wait")

    assert ending(stage.finished(run)) == ("Failed", "StepFailed")
    steps = stage.client.get("workflow/lost").steps
    assert (steps["client"].reason, steps["last"].output) == ("DaemonLost", "server.daemon-is-gone.invalid.")
