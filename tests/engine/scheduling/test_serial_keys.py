from backstay.api.base import Metadata
from backstay.api.resources.status import Progress
from backstay.engine.scheduling.serial_keys import SerialKeys, Waiter, hashed_key, key_digest


def meta(name, namespace="default"):
    return Metadata(name=name, uid=name, namespace=namespace)


def in_line(arrival, **status):
    return Progress(serial_key="key", arrival=arrival, **status)


def is_granted(keys, metadata, status):
    return keys.take_turn(metadata, status, Waiter(metadata.name)).outcome == "Granted"


def test_the_earliest_arrival_is_woken_when_the_holder_goes():
    keys = SerialKeys((woken := []).append, list)
    turns = [
        is_granted(keys, meta(name), in_line(arrival)) for name, arrival in [("a", 1), ("c", 3), ("b", 2)]
    ]
    keys.forget("a")
    assert (turns, woken) == ([True, False, False], ["b"])
    assert not is_granted(keys, meta("c"), in_line(3))


def test_a_restored_holder_keeps_the_key_from_an_earlier_arrival():
    keys = SerialKeys(print, list)
    keys.restore(meta("early"), in_line(1))
    keys.restore(meta("holder"), in_line(2, holds_key=True))
    assert not is_granted(keys, meta("early"), in_line(1))


def test_keys_do_not_cross_namespaces():
    keys = SerialKeys(print, list)
    assert all(is_granted(keys, meta(name, name), in_line(1)) for name in "ab")


def test_a_hashed_key_is_the_same_key():
    assert "order" not in hashed_key("order")
    assert key_digest(hashed_key("order")) == key_digest("order") != key_digest("other")


def test_a_limit_is_shared_in_order_and_one_without_it_goes_alone():
    keys = SerialKeys((woken := []).append, list)
    line = {name: in_line(at, serial_limit=None if name == "c" else 3) for at, name in enumerate("abcde")}

    def holders(names):
        return "".join(name for name in names if is_granted(keys, meta(name), line[name]))

    assert holders("abcde") == "ab"
    keys.forget("a")
    assert (holders("cde"), woken) == ("", [])
    keys.forget("b")
    assert holders("cde") == "c"
    keys.forget("c")
    assert (holders("d"), woken) == ("d", ["c", "d", "e"])


def test_restored_holders_count_against_the_limit():
    keys = SerialKeys(print, list)
    keys.restore(meta("a"), in_line(2, holds_key=True, serial_limit=2))
    keys.is_rebuilt = True
    for at, name in enumerate("bc", 3):
        keys.restore(meta(name), in_line(at, holds_key=True, serial_limit=2))
    keys.give_way("b")
    assert [keys.is_holder(name) for name in "abc"] == [True, True, False]
    assert not is_granted(keys, meta("early"), in_line(1, serial_limit=2))
