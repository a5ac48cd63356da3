import json
from pathlib import Path

import pytest

from backstay.api import kinds
from backstay.api.generate import crds, schema

ROOT = Path(__file__).parents[2]
every_kind = pytest.mark.parametrize("kind", kinds.OWN, ids=lambda kind: kind.name)


def fields(node, path=()):
    for name, field in node.get("properties", {}).items():
        yield (*path, name), field
        yield from fields(field.get("items") or field.get("additionalProperties") or field, (*path, name))


def test_generated_files_are_current():
    files = crds.files()
    stale = [name for name, text in files.items() if (ROOT / name).read_text(encoding="utf-8") != text]
    assert not stale, "run `make generate`"
    folders = ("crds", "schemas", "charts/backstay/files/crds")
    assert {f"{folder}/{path.name}" for folder in folders for path in (ROOT / folder).iterdir()} <= set(files)


@every_kind
def test_every_field_is_described_and_has_no_default(kind):
    for path, field in fields(schema.structural(kind)):
        assert field.get("description") or path[0] == "metadata", path
        assert field.keys() & {
            "type",
            "x-kubernetes-preserve-unknown-fields",
            "x-kubernetes-int-or-string",
        }, path
        assert not field.keys() & {"default", "x-kubernetes-list-type"}, path


@every_kind
def test_fits_the_annotation_of_a_client_side_apply(kind):
    """kubectl writes it without spaces. The limit is 256 KiB, and half of that is kept spare."""
    assert len(json.dumps(crds.definition(kind), separators=(",", ":"))) < 128 * 1024


@every_kind
def test_columns_show_real_fields(kind):
    known = {"." + ".".join(path) for path, _ in fields(schema.structural(kind))}
    columns = crds.definition(kind)["spec"]["versions"][0]["additionalPrinterColumns"]
    assert {column["jsonPath"] for column in columns} - known == {".metadata.creationTimestamp"}


def test_an_editor_marks_unknown_fields_but_not_args():
    spec = schema.for_editors(kinds.JOB)["properties"]["spec"]
    assert spec["additionalProperties"] is False
    assert "additionalProperties" not in spec["properties"]["args"]
    assert "link" not in spec["properties"]
