import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstay_worker import codec, wire

texts = st.text() | st.sampled_from(["$bytes", "$$bytes", "YWI=", "", "\ud800", "\\\udfff", "\x00"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars | texts | st.binary(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8
)


@settings(derandomize=True, deadline=None, database=None)
@given(values)
def test_values_survive_utf8_exactly(value):
    assert repr(codec.decode(codec.encode(value).encode())) == repr(value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b"ab", '{"$bytes":"YWI="}'),
        ({"$bytes": "YWI="}, '{"$$bytes":"YWI="}'),
        ({"$$bytes": "YWI="}, '{"$$$bytes":"YWI="}'),
        ({"$bytes": "not base64"}, '{"$bytes":"not base64"}'),
        ({"$bytes": b"ab"}, '{"$bytes":{"$bytes":"YWI="}}'),
        (["é", 1.0, 2**70], '["é",1.0,1180591620717411303424]'),
    ],
)
def test_text(value, text):
    assert codec.encode(value) == text
    assert codec.decode(text) == value


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ({"a": [0, {1}]}, TypeError, "args['a'][1] is of type set"),
        ({"a": {1: 2}}, TypeError, "args['a'] has a key of type int"),
        ((float("nan"),), ValueError, "args[0] is nan"),
    ],
)
def test_errors_name_the_path(value, error, message):
    with pytest.raises(error) as caught:
        codec.encode(value, "args")
    assert str(caught.value).startswith(message)


def test_a_cycle_is_refused():
    value = []
    value.append(value)
    with pytest.raises(ValueError, match="contains itself"):
        codec.encode(value)


@pytest.mark.parametrize("text", ["NaN", "[Infinity]", "{", "[" * 100_000], ids=lambda text: text[:10])
def test_decode_refuses_what_is_not_json(text):
    with pytest.raises(ValueError):
        codec.decode(text)


@pytest.mark.parametrize(("value", "size"), [(b"abcd", 4), ('é"\n', 4), (["é"], 6), (None, 4)])
def test_size(value, size):
    assert codec.size(codec.encode(value)) == size


def test_log_lines_split_back():
    assert wire.split_log_line(wire.log_prefix("a.b-1", 12) + "[x#1] hi") == ("a.b-1", 12, "[x#1] hi")
    assert wire.split_log_line("backstay_worker: hi") is None
