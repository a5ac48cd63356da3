from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Generic, Literal, NamedTuple, TypedDict, TypeVar
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from pydantic_core import to_json

from backstay_worker import Discard, Job, codec, typed_values
from tests.worker.fake_gateway import assignment

ID = UUID(int=7)
T = TypeVar("T")


class Colour(Enum):
    RED = "red"


@dataclass
class Line:
    price: Decimal
    count: int = 1


@dataclass
class Order:
    id: UUID
    lines: list[Line]
    due: date | None = None
    colour: Colour = Colour.RED
    speed: Literal["slow", "fast"] = "slow"
    point: tuple[float, float] = (0.0, 0.0)
    seen: dict[UUID, datetime] = field(default_factory=dict)
    blob: bytes = b""
    parent: Order | None = None


class Invoice(BaseModel):
    model_config = ConfigDict(strict=True)
    order_id: UUID = Field(alias="orderId")
    amounts: list[Decimal] = []


class Named(TypedDict):
    name: str


@dataclass
class Each:
    item: Line


class Stay(NamedTuple):
    first: date
    nights: int


@dataclass
class Paged(Generic[T]):
    rows: list[T]
    tags: set[int]
    stays: dict[int, Stay]


class Lopsided(BaseModel):
    written: int = Field(0, serialization_alias="Written")
    read: int = Field(0, validation_alias="Read")
    inner: list[Lopsided] = []


ORDER = Order(ID, [Line(Decimal("9.90"))], date(2030, 1, 2), seen={ID: datetime.now(UTC)}, blob=b"\xff")


def order(job: Job[Order]):
    return repr(job.args)


def invoice(job: Job[Invoice]):
    return repr(job.args)


def named(job: Job[Named]):
    return repr(job.args)


def paged(job: Job[Paged[Decimal]]):
    return repr(job.args)


def lopsided(job: Job[Lopsided]): ...


zones = st.none() | st.sampled_from([UTC, timezone(timedelta(hours=-5, minutes=-30))])
scalars = st.one_of(
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.dates(),
    st.timedeltas(timedelta(days=-99_999), timedelta(days=99_999)),
    st.uuids(),
    st.decimals(allow_nan=False),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(scalars)
def test_a_scalar_is_written_as_pydantic_writes_it_and_reads_back(value):
    assert codec.encode(value) == to_json(value).decode()
    assert typed_values.parse_scalar(type(value), codec.decode(codec.encode(value))) == value


def test_equal_sets_are_written_alike():
    assert codec.encode(Paged([], {0, 8}, {})) == codec.encode(Paged([], {8, 0}, {}))


def test_records_are_written_as_pydantic_writes_them():
    value = {Colour.RED: [Line(Decimal("1.10")), Invoice(orderId=ID), time(1, 2), Colour.RED]}
    assert json.loads(codec.encode(value)) == json.loads(to_json(value))


@pytest.mark.parametrize(
    ("handler", "args"),
    [
        (order, ORDER),
        (order, Order(ID, [], parent=ORDER)),
        (invoice, Invoice(orderId=ID)),
        (named, {"name": "a"}),
        (paged, Paged([Decimal("1.5")], {1, 2}, {-7: Stay(date(2030, 1, 2), 3)})),
    ],
)
def test_a_handler_gets_what_the_client_gave(backstay, handler, args):
    backstay.worker("w", handlers=[handler])
    job = backstay.enqueue("w", handler.__name__, args)
    backstay.assert_enqueued(args=args)
    assert job.result() == backstay.perform(handler, args) == repr(args)


@pytest.mark.parametrize(
    ("handler", "args", "message"),
    [
        (order, {"lines": []}, "args.id is missing"),
        (order, {"id": "x", "lines": []}, 'args.id must be of type UUID, not "x"'),
        (order, {"id": ID, "lines": [{"price": "cheap"}]}, "args.lines[0].price must be of type Decimal"),
        (
            order,
            {"id": ID, "lines": [{"price": 1, "count": True}]},
            "args.lines[0].count must be of type int",
        ),
        (order, {"id": ID, "lines": [], "colour": "blue"}, 'args.colour must be one of "red"'),
        (order, {"id": ID, "lines": [], "point": [1]}, "args.point must have 2 items"),
        (order, {"id": ID, "lines": [], "due": 3}, "args.due must be of type date"),
        (invoice, {"orderId": ID, "amounts": ["x"]}, "args.amounts[0]: "),
        (named, {"name": 1}, "args.name must be of type str"),
        (paged, {"rows": [], "tags": [], "stays": {"x": []}}, "a key of args.stays must be of type int"),
        (lopsided, Lopsided(written=3), "args.Written would be lost"),
        (lopsided, {"inner": [{"read": 3}]}, "args.inner[0].read would be lost"),
    ],
)
def test_args_that_do_not_fit_are_discarded_by_name(backstay, handler, args, message):
    backstay.worker("w", handlers=[handler])
    report = backstay.enqueue("w", handler.__name__, args).wait()
    assert (report.phase, report.reason, report.attempts) == ("Discarded", "Invalid", 1)
    assert message in report.message


def test_items_children_stubs_and_outputs_take_types(backstay):
    seen = []

    def each(job: Job[Each]):
        job.enqueue("child", job.args.item)
        return job.args.item

    def child(job: Job[Line]):
        seen.append(job.args)

    backstay.worker("w", handlers=[each])
    backstay.stub("child", child)
    run = backstay.map("w", "each", [Line(Decimal("0.10")), {"count": 1}], batch_size=2, max_failures=1)
    assert run.result() == [{"price": "0.10", "count": 1}, None]
    backstay.drain()
    assert seen == [Line(Decimal("0.10"))]


def test_a_type_that_cannot_be_found_is_named(backstay):
    class Local: ...

    def hidden(job: Job[Local]): ...

    with pytest.raises(Discard, match=r"'Local' is not defined.*top of its module"):
        backstay.perform(hidden)


def test_a_real_runner_needs_only_the_standard_library(gateway, launch, tmp_path):
    (tmp_path / "app.py").write_text(
        "import dataclasses, datetime, sys\nfrom backstay_worker import Job, handler\n"
        "@dataclasses.dataclass\nclass Visit:\n    day: datetime.date\n"
        "@handler\nasync def run(job: Job[Visit]):\n"
        "    return [Visit(job.args.day.replace(day=9)), 'pydantic' in sys.modules]"
    )
    launch("run", "app")
    result = gateway.result(gateway.start(assignment("run", {"day": "2030-01-02"})))
    assert result["output"] == '[{"day":"2030-01-09"},false]'


def test_a_secret_field_is_refused_and_does_not_arrive_as_asterisks():
    class Login(BaseModel):
        note: str
        passwords: list[SecretStr]

    with pytest.raises(ValueError, match="would arrive as asterisks"):
        codec.encode({"login": Login(note="", passwords=["hunter2"])})
    assert json.loads(codec.encode(Login(note="*" * 10, passwords=[])))["note"] == "*" * 10
