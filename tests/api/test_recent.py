from backstay.api.recent import Recent


def test_what_was_put_longest_ago_makes_room():
    recent = Recent[str, int](5)
    for key in "abac":
        recent.put(key, 0, size=2)
    assert [key in recent for key in "abc"] == [True, False, True]


def test_what_is_popped_leaves_its_room():
    recent = Recent[str, int](2)
    recent.put("a", 1)
    recent.put("b", 2)
    assert (recent.pop("b"), recent.pop("b")) == (2, None)
    recent.put("c", 3)
    assert [recent.get(key) for key in "abc"] == [1, None, 3]


def test_a_value_that_does_not_fit_is_kept_alone():
    recent = Recent[str, int](2)
    recent.put("a", 1)
    recent.put("b", 2, size=3)
    assert (len(recent), recent.get("b")) == (1, 2)
