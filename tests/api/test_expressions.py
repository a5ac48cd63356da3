import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstay.api import limits
from backstay.api.expressions import ExpressionError, compile
from backstay.api.problems import Invalid
from backstay.api.stored import values

BIG = "x" * 800_000
SCOPE = {
    "args": {
        "n": 3,
        "name": "ada",
        "list": [1, 2, 3],
        "rows": [{"id": 1}, {"id": 2}],
        "my-key": "dash",
        "none": None,
        "price": values.Number("1.10"),
        "vast": values.Number("1e400"),
        "huge": 2**70,
        "nul": "a\0b",
        "mixed": [2**70, 5],
        "blob": {"$bytes": "AAE="},
        "text": "${args.n}",
        "big": BIG,
        "many": list(range(9_000)),
        "orders": [{"id": f"o{n}", "lines": ["a", "b"]} for n in range(2_000)],
    },
    "item": 7,
    "workflow": {"name": "w", "phase": "Running"},
    "steps": {"a": {"output": {"id": 9}, "phase": "Completed"}, "a-b": {"output": 4, "phase": "Skipped"}},
}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def render(value):
    return compile(value).render(SCOPE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${args.n}", 3),
        ("${ args.rows[1].id }", 2),
        ("${args['my-key']}", "dash"),
        ("${steps.a-b.output}", 4),
        ('${steps["a-b"].output + item}', 11),
        ("${steps.a.output.id-1}", 8),
        ("${args.none}", None),
        (" ${args.n}", " 3"),
        ("${args.name}: ${args.list} ${args.none} ${args.price}", "ada: [1,2,3] null 1.10"),
        ("$${args.n} $HOME $$ {", "${args.n} $HOME $$ {"),
        ("${'$'}${args.n}", "$3"),
        ("${args.text}", "${args.n}"),
        ("${{'a': {'b': '}'}}}", {"a": {"b": "}"}}),
        (r"${'\'}' + r'\d' + '''it's}'''}", "'}\\dit's}"),
        ("${1 // not the end }\n + 1}", 2),
        ("${'steps.z.output'}", "steps.z.output"),
        ("${args.rows.map(item, item.id) + [item]}", [1, 2, 7]),
        ("${args.list.filter(steps, steps > 1)}", [2, 3]),
        ("${has(args.absent) ? args.absent : 'default'}", "default"),
        ("${has(args.huge) && has(args.nul) && has(args.none)}", True),
        ("${args.?absent.orValue(1)}", 1),
        ("${args.none.?id.orValue('none')}", "none"),
        ("${args.none[?0].orValue(1e-1)}", 0.1),
        ("${args.?none.?id.?more.orValue(1)}", 1),
        ("${args.?none.id.orValue(1)}", 1),
        ("${args.none.?id.or(args.?rows[0]).id.orValue(0) + args.?rows[?1].id.orValue(0)}", 3),
        ("${has(args.none.id) ? 1 : has(args.rows[0].id) ? 2 : 3}", 2),
        ("${[args.none, args.none.?id.orValue(1)]}", [None, 1]),
        ("${[args.none, args.rows[0]].map(row, row.?id.orValue(0))}", [0, 1]),
        ("${[args.none, args.rows[0]].filter(row, has(row.id))}", [{"id": 1}]),
        ("${{?'id': args.none.?id, 'n': args.n}}", {"n": 3}),
        ("${args.list}\n", [1, 2, 3]),
        ("\n${args.n +\n  1} \n\n", 4),
        ("${args.name}\n", "ada"),
        ("${args.name}${'\\n'}", "ada\n"),
        ("n=${args.n}\n", "n=3\n"),
        ("${args.n}\n${args.n}\n", "3\n3\n"),
        ("${args.mixed[1] + 1}", 6),
        ("${args.list[0] + size(args.list)}", 4),
        ("${args.list[args.n - 1]}", 3),
        ("${args.price > 1}", True),
        ("${9223372036854775806 + 1}", 2**63 - 1),
        ("${args.name.upperAscii()}", "ADA"),
        ("${math.greatest(args.list)}", 3),
        ("${type(args.n) == int}", True),
        ("${b'hi'}", {"$bytes": "aGk="}),
        ("${timestamp('2030-01-01T00:00:00Z') + duration('1h')}", "2030-01-01T01:00:00.000000Z"),
        ("m=${{'b': 1, 'c': 2, 'a': 3}}", 'm={"a":3,"b":1,"c":2}'),
        ("${size(args.many.map(x, args.name + string(x)))}", 9_000),
        ("${size(args.orders.map(o, o.lines.map(l, o.id + l)))}", 2_000),
        ("${size(args.big.replace('x', 'yz'))}", 1_600_000),
    ],
)
def test_renders(text, expected):
    assert values.dumps(render(text)) == values.dumps(expected)


@pytest.mark.parametrize("key", ["price", "vast", "huge", "nul", "blob", "rows"])
def test_a_plain_path_passes_the_very_value(key):
    assert render(f"${{args.{key}}}") is SCOPE["args"][key]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${args.none.id}", None),
        ("${args.none.rows[0].id}", None),
        ("${args.none.rows[args.n].id == null}", True),
        ("${args.none.row.?id.orValue(1)}", 1),
        ("${has(args.none.row.id)}", False),
        ("${[args['none'].id, args.rows[0].id]}", [None, 1]),
    ],
)
def test_a_read_below_a_named_null_gives_null(text, expected):
    assert compile(text).render(SCOPE, null_below=("args", "none")) == expected


def test_other_reads_still_fail_beside_a_named_null():
    with pytest.raises(ExpressionError, match="nmae"):
        compile("${[args.none.id, args.nmae]}").render(SCOPE, null_below=("args", "none"))


def test_keys_are_never_evaluated_and_the_source_is_not_changed():
    source = {"${args.n}": ["${args.n}", 1]}
    assert render(source) == {"${args.n}": [3, 1]}
    assert source == {"${args.n}": ["${args.n}", 1]}


def test_says_what_it_reads():
    template = compile(["${steps.a.phase == 'x' ? steps['b'].output : args.l.map(item, item)}", "${steps.c}"])
    assert template.roots == {"steps", "args"}
    assert template.steps == {"a", "b", "c"}
    assert template.outputs == {"b", "c"}
    assert not template.constant
    assert compile({"a": "$${b}"}).constant


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${arg.n}", "did you mean 'args'"),
        ("${HOME}", "write $${ for a literal"),
        ("${args.n", "no closing"),
        ("${}", "empty"),
        ("${args.big ? '1h' : null}", "wrap one as in dyn(null)"),
        ("${(1]}", "')' was expected"),
        ("${1 +}", "Syntax error"),
        ("${nosuch(1)}", "nosuch"),
        ("${size(steps)}", "step's name"),
        ("${steps[args.name].output}", "step's name"),
        ("${.steps.a.output}", "remove the dot"),
        ("${steps.a-b.output + 1}", 'steps["a-b"]'),
        ("${args.my-key}", '["my-key"]'),
        ("${steps.a.outputs}", "did you mean 'output'"),
        ("${workflow.failed_step}", "did you mean 'failedStep'"),
        pytest.param("${" + "1" * 5000 + "}", "limit of 4096", id="long"),
        pytest.param("${" + "(" * 99 + ")" * 99 + "}", "nested", id="deep"),
    ],
)
def test_refuses(text, message):
    with pytest.raises(Invalid) as caught:
        compile({"a": [text], "b": text}, ("spec",))
    assert [problem.path for problem in caught.value.problems] == [("spec", "a", 0), ("spec", "b")]
    assert message in caught.value.problems[0].message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${args.nmae}", "${args.nmae}: args has no key 'nmae' (did you mean 'name'?)"),
        ("${args.nmae + '!'}", "did you mean 'name'"),
        ("${args.list[5]}", "its length is 3"),
        ("${args.list[5] + 1}", "size=3"),
        ("${args.none.id}", "args.none is null"),
        ("${args.none.id + 1}", "args.none is null"),
        ("${args.name.?id.orValue(1)}", "No matching overloads"),
        ("${steps.z.output.id + 1}", "steps has no key 'z'"),
        ("${args.n * 1.5}", "double()"),
        ("${args.nul + '!'}", "NUL"),
        ("${args.huge + 1}", "64 bits"),
        ("${args.vast > 1}", "too large"),
        ("${9223372036854775807 + args.n}", "overflow"),
        ("${1.0 / 0.0}", "not a JSON value"),
        ("${type(1)}", "not a JSON value"),
        ("${[args.?absent]}", "orValue"),
        ("${{1: 2}}", "key that is not a string"),
        ("${args.many.map(x, [1, 2].map(y, y))}", f"more than {limits.EXPRESSION_LOOPS} times"),
        ("${args.many.map(x, args.big)}", "128 MiB"),
        ("${args.big.replace('x', args.big)}", "128 MiB"),
        ("${args.big.split('').join(args.big)}", "128 MiB"),
        pytest.param("${['x']" + ".map(a, a+a+a+a+a+a+a+a)" * 12 + "}", "128 MiB", id="doubling"),
        pytest.param("${[1]" + ".map(a, [a,a,a,a,a,a,a,a])" * 12 + "}", "128 MiB", id="sharing"),
        pytest.param("${args.big}" * 11, "larger than the limit", id="text"),
        pytest.param(["${args.big}"] * 11, "larger than the limit", id="list"),
    ],
)
def test_fails_with_the_cause(text, message):
    template = compile(text)
    with pytest.raises(ExpressionError) as caught:
        template.render(SCOPE)
    assert message in str(caught.value)


def test_a_root_that_is_not_in_scope():
    for text in ("${item}", "${item + 1}"):
        with pytest.raises(ExpressionError, match="item is not available here"):
            compile(text).render({})


def test_plain_paths_do_not_load_cel():
    script = (
        "import sys; from backstay.api.expressions import compile;"
        "compile('a ${args.b}').render({'args': {'b': 1}}); sys.exit('cel_expr_python' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@seeded
@given(st.text("${}'\"\\a "))
def test_escaped_text_comes_back(text):
    assert render(text.replace("${", "$${")) == text


WORDS = "args .n .list .rows .? steps .a .output item has size .map x , ( ) [ ] { } : ? + - ' \" ` 1 0 // \n"


@settings(seeded, max_examples=1000)
@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=8))
def test_any_expression_gives_json_or_a_clear_error(words):
    try:
        result = render("${" + "".join(words) + "}")
    except (Invalid, ExpressionError) as error:
        assert "${" in str(error)
    else:
        assert values.loads(values.dumps(result)) == result


def test_base64_and_json_inside_text_are_read():
    args = {"push": "eyJpZHMiOiBbMywgbnVsbCwgMS41XX0=", "name": "æ"}
    written = ["${fromJson(string(base64.decode(args.push))).ids}", "${base64.encode(bytes(args.name))}"]
    assert compile(written).render({"args": args}) == [[3, None, 1.5], "w6Y="]


def test_json_text_may_be_as_an_editor_saved_it():
    assert compile("${fromJson(args.text)}").render({"args": {"text": "\ufeff[1]\r\n"}}) == [1]


@pytest.mark.parametrize(
    ("source", "text", "said"),
    [
        ("base64.decode(args.text)", "!", "invalid base64"),
        ("fromJson(args.text)", "{", "not JSON"),
        ("fromJson(args.text)", "[" * 33 + "]" * 33, "at most 32 deep"),
        ("fromJson(args.text)", '"\\u0000"', "fromJson was given a string with a NUL"),
        ("fromJson(args.text).map(each, args.text)", str([0] * 9000), "more than the limit"),
    ],
    ids=range(5),
)
def test_text_that_cannot_be_decoded_is_an_error(source, text, said):
    with pytest.raises(ExpressionError, match=said):
        compile(f"${{{source}}}").render({"args": {"text": text}})
