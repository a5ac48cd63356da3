"""A small level-triggered gateway on loopback."""

import contextlib
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from backstay_worker import codec, wire

PATIENCE = 60
_ids = itertools.count(1)


def assignment(handler="run", args=None, *, timeout=None, secret=False, deps=(), batch=None, **given):
    number = next(_ids)
    made = {
        "id": f"id-{number}",
        "handler": handler,
        "timeout": timeout,
        "secret": secret,
        "deps": list(deps),
        "input": {
            "name": f"job-{number}",
            "namespace": "shop",
            "workflow": None,
            "args": args or {},
            "outputs": {},
            "attempt": 1,
            "key": "key",
            **given,
        },
    }
    return made | {"batch": batch} if batch else made


def batch_of(items, **fields):
    items = list(items)
    empty = {"args": None, "forwards": None, "attempts": None}
    return {"indexes": list(range(len(items))), "items": items, **empty, **fields}


class FakeGateway(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.changed = threading.Condition()
        self.token = "first"
        self.starts, self.stops, self.results, self.outputs = {}, set(), {}, {}
        self.polls, self.refused, self.progress = [], [], []
        self.input = b""
        self.lists, self.takes_lists = [], True
        self.refuse = lambda path, body: None
        self._closed = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        with self._change():
            self._closed = True
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Runners hang up on purpose."""

    def until(self, condition):
        with self.changed:
            found = self.changed.wait_for(condition, PATIENCE)
        assert found
        return found

    def start(self, made):
        with self._change():
            self.results.pop(made["id"], None)
            self.starts[made["id"]] = made
        return made

    def stop(self, made):
        with self._change():
            self.stops.add(made["id"])

    def result(self, made):
        return self.until(lambda: self.results.get(made["id"]))

    def run(self, *args, **fields):
        return self.result(self.start(assignment(*args, **fields)))

    def answer(self, path, token, body):
        if path == wire.RESULTS_PATH:
            self.lists.append([each["id"] for each in body])
            statuses = {self.answer(wire.RESULT_PATH, token, each)[0] for each in body if self.takes_lists}
            return min(statuses - {200, 409}, default=200) if self.takes_lists else 404, {}
        with self._change():
            status = 401 if token != f"Bearer {self.token}" else self.refuse(path, body)
            if status:
                self.refused.append((path, status, body))
                return status, {"message": "refused"}
            if path == wire.POLL_PATH:
                return 200, self._poll(body)
            if path == wire.RESULT_PATH:
                self.starts.pop(body["id"], None)
                self.stops.discard(body["id"])
                self.results[body["id"]] = body
                return 200, {}
            if path == wire.PROGRESS_PATH:
                self.progress.append(body)
                return 200, {}
            if path == wire.COUNT_PATH:
                return 200, len(body["labels"])
            if path == wire.INPUT_PATH:
                return 200, self.input
            if body["step"] in self.outputs:
                return 200, self.outputs[body["step"]]
            return 404, {"message": f"{body['step']} is not an ancestor"}

    def _poll(self, poll):
        def orders():
            start = [made for key, made in self.starts.items() if key not in poll["held"]]
            return {"start": start, "stop": sorted(self.stops - set(poll["stopping"]))}

        self.polls.append(poll)
        self.changed.notify_all()
        self.changed.wait_for(lambda: self._closed or any(orders().values()), wire.POLL_SECONDS)
        return orders()

    @contextlib.contextmanager
    def _change(self):
        with self.changed:
            yield
            self.changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        assert length <= wire.MAX_BODY
        body = json.loads(self.rfile.read(length))
        status, answer = self.server.answer(self.path, self.headers["Authorization"], body)
        data = answer if self.path == wire.INPUT_PATH and status == 200 else codec.encode(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
