"""The stories in `transcripts/`. A line that starts with `>` is a step, and those under it are what the peers say.

    > peers N [SETTING=VALUE ...]    start N peers in a line, with p0 as the root
    > fill PEER|all X [POINTS]       give them a window, or so many points, around X
    > kill PEER
    > wait SECONDS

Run this file to write the transcripts anew after a change to the protocol, and read the difference.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from peerd.wire.messages import MonitorMessage, Reply, Request
from tests.core.harness import Cluster

TRANSCRIPTS = sorted((Path(__file__).parent / "transcripts").glob("*.txt"))


class Story:
    def __init__(self):
        self.lines = []

    def peers(self, count, *settings):
        options = {name: json.loads(value) for name, value in (each.split("=") for each in settings)}
        self.net = Cluster(int(count), parents=list(range(int(count) - 1)), dim=1, window=100, **options)
        self.net.run(2)
        self.net.on_send = self._sent

    def fill(self, who, center, points=100):
        for host in self.net.hosts:
            if who in ("all", host.name):
                self.net.feed(host, float(center) + np.linspace(-1, 1, int(points))[:, None])

    def kill(self, who):
        self.net.kill(next(host for host in self.net.hosts if host.name == who))

    def wait(self, seconds):
        self.net.run(float(seconds))

    def _sent(self, host, send, size):
        match send.message:
            case Request(_, question):
                said = " ".join([type(question).__name__, getattr(question, "cause", "")]).strip()
            case Reply(_, result):
                said = type(result).__name__
            case MonitorMessage(number) as message:
                model = getattr(message, "base", None)
                detail = f"{model.version} ({model.reason})" if model else getattr(message, "opinion", "")
                said = f"{host.node.monitors[number].name} {type(message).__name__} {detail}".strip()
            case _:
                return
        self.lines.append(f"{host.name} → {host.ends[send.link].other.host.name}  {said}")


def told(script):
    story = Story()
    for line in script.splitlines():
        if line.startswith((">", "#")) or not line:
            story.lines.append(line)
        if line.startswith(">"):
            step, *arguments = line[1:].split()
            getattr(story, step)(*arguments)
    return "\n".join([*story.lines, ""])


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_the_peers_say_what_the_transcript_says(path):
    assert told(path.read_text("utf-8")) == path.read_text("utf-8")


if __name__ == "__main__":
    for path in TRANSCRIPTS:
        path.write_text(told(path.read_text("utf-8")), "utf-8")
