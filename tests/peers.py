"""Real peers for tests and benchmarks: as `peerd run` processes, and the waits that go with them."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

PEERD = [sys.executable, "-m", "peerd.cli"]
FREE_PORTS = {"listen": "127.0.0.1:0", "ingest": "127.0.0.1:0", "http": "127.0.0.1:0"}
PATIENCE = 60.0

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition, seconds=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.02)
    return value


async def until(condition, seconds=PATIENCE):
    """`wait_for`, for peers that share the test's event loop."""
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


def free_address():
    """For a peer that others must know of before it starts. Otherwise use port 0."""
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return f"127.0.0.1:{sock.getsockname()[1]}"


def flags(settings):
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        yield flag if value is True else f"{flag}={text}"


def peerd(*arguments, **options):
    """Runs a command to its end."""
    return subprocess.run([*PEERD, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def request(address, path, body=None, headers=None):
    """(status code, parsed JSON or text). A body makes it a POST."""
    try:
        response = _opener.open(urllib.request.Request(f"http://{address}{path}", body, headers or {}), None, PATIENCE)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read().decode()
    return response.status, json.loads(text) if "json" in response.headers.get_content_type() else text


class PeerProcess:
    """One `peerd run` on free ports. It starts at once; asking for an address waits until it is up."""

    def __init__(self, log_path, *, command=PEERD, env=None, **settings):
        self._log_path = log_path
        self._addresses = None
        with log_path.open("wb") as log:
            arguments = flags({**FREE_PORTS, "log_format": "json", **settings})
            self.process = subprocess.Popen([*command, "run", *arguments], stderr=log, env=env)

    @property
    def addresses(self):
        def started():
            assert self.process.poll() is None, self._log_path.read_text()
            return self.log("started")

        self._addresses = self._addresses or wait_for(started)[0]["addresses"]
        return self._addresses

    listen = property(lambda self: self.addresses["listen"])
    ingest = property(lambda self: self.addresses["ingest"])
    http = property(lambda self: self.addresses["http"])

    def log(self, kind=None):
        """The records so far, or those of one type."""
        records = [json.loads(line) for line in self._log_path.read_text().split("\n")[:-1] if line.startswith("{")]
        return [record for record in records if kind in (None, record.get("type"))]

    def get(self, path):
        return self._answer(path, None)

    def post(self, path, body=b""):
        return self._answer(path, body)

    def status(self):
        return self.get("/status")

    def send(self, points):
        return self.post("/points", json.dumps([list(map(float, point)) for point in points]).encode())

    def stop(self, number=signal.SIGTERM):
        """The exit status."""
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def _answer(self, path, body):
        code, answer = request(self.http, path, body)
        assert code == 200, answer
        return answer
