import asyncio

from backstay.local.log import KEPT, LONGEST_LINE, Log


async def collect(lines):
    return [line async for _, line in lines]


def test_lines_survive_any_split_of_the_bytes():
    heard = []
    log = Log(heard.append)
    for byte in "é one\r\n\ntwo\u2028three".encode() + b"\xff":
        log.feed(bytes([byte]))
    log.close()
    assert heard == ["é one", "", "two\u2028three\ufffd"]


def test_an_endless_line_is_split_and_only_the_end_is_kept():
    heard = []
    log = Log(heard.append)
    for _ in range(100):
        log.feed(b"x" * 50_000)
    log.feed(b"\nlast\n")
    kept = asyncio.run(collect(log.read(follow=False)))
    assert sum(map(len, heard)) == 5_000_004
    assert max(map(len, heard)) == LONGEST_LINE
    assert sum(map(len, kept)) <= KEPT
    assert log.tail().endswith("x\nlast")


def test_following_ends_with_the_process():
    async def follow():
        log = Log()
        log.feed(b"one\n")
        lines = log.read(follow=True)
        _, first = await anext(lines)
        rest = asyncio.create_task(collect(lines))
        log.feed(b"two\nthree")
        log.close()
        return [first, *await rest]

    assert asyncio.run(follow()) == ["one", "two", "three"]
