import asyncio

from backstay.kube.pods import logs


class Chunks:
    def __init__(self, *chunks):
        self._chunks = chunks

    async def chunks(self, path, query, seconds):
        self.query = query
        for chunk in self._chunks:
            yield chunk


def follow(server, since=0):
    async def read():
        return [each async for each in logs.KubeLogs(server).follow_log("shop", "pod", since)]

    return asyncio.run(read())


def test_lines_have_their_times_in_any_zone_and_across_chunks():
    server = Chunks(
        b"1970-01-01T00:00:01.5Z a b\n1970-01-01T01:00:02.0000", b"00001+01:00 \n1970-01-01T00:00:03.0Z end"
    )
    assert follow(server, 10**9 + 1) == [(1_500_000_000, "a b"), (2_000_000_001, ""), (3_000_000_000, "end")]
    assert server.query["sinceTime"] == "1970-01-01T00:00:01Z"


def test_a_line_without_end_comes_in_pieces():
    piece = b"x" * (logs._LONGEST_LINE + 1)
    pieces = follow(Chunks(b"1970-01-01T00:00:01.0Z " + piece, piece))
    assert pieces == [(10**9, piece.decode())] * 2


def test_the_kubelets_complaint_about_a_log_that_is_gone_is_no_line():
    assert (
        follow(Chunks(b'failed to try resolving symlinks in path "/var/log/pods/shop_pod/main/0.log"')) == []
    )
