from pathlib import Path

MANIFEST = Path(__file__).with_name("hello.yaml")


def test_an_arg_reaches_the_command_as_text(backstay):
    [job] = backstay.apply(MANIFEST, args={"name": '"$(whoami)" %d'})

    assert job.result() == 'Hello, "$(whoami)" %d!'


def test_backstay_run(run):
    [job] = run()

    assert (job["kind"], job["phase"], job["attempts"]) == ("Job", "Completed", 1)
    assert job["output"] == "Hello, world!"
