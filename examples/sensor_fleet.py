"""Three buildings share one picture of their rooms, and their readings stay where they are while it fits.

Each building has a gateway that runs `peerd run`. Your code talks to the nearest one with `peerd.Client`. Here all
three run on this machine, and the readings are made up.

    python examples/sensor_fleet.py
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from numpy.typing import NDArray

import peerd

WINDOW = 2000
SETTINGS = [
    "--fields=temperature,humidity,co2",
    "--scale=1,4,80",  # One degree counts as much as 4% of humidity or 80 ppm. Unscaled, only CO2 would count.
    "--missing=-200",  # What these sensors send when they fail.
    "--k=3",
    f"--window={WINDOW}",
]
ROOMS = [(18, 35, 450), (22, 45, 800), (25, 58, 1200)]  # Empty, in use and crowded.
STUFFY_ROOMS = [(18, 35, 450), (22, 45, 800), (27, 66, 1900)]

random = np.random.default_rng(0)


def readings(rooms: list[tuple[int, int, int]], count: int) -> NDArray[np.float64]:
    return random.normal(random.choice(rooms, count), [0.6, 2.5, 50])


@contextmanager
def gateway(name: str, *flags: str) -> Iterator[dict[str, str]]:
    """Runs a peer on free ports, and yields the addresses from its first log record."""
    ports = ["--listen=0", "--ingest=0", "--http=0"]
    command = [sys.executable, "-m", "peerd.cli", "run", f"--name={name}", "--log-format=json"]
    with subprocess.Popen([*command, *ports, *SETTINGS, *flags], stderr=subprocess.PIPE) as process:
        try:
            records = map(json.loads, process.stderr or ())
            yield next(record["addresses"] for record in records if record.get("type") == "started")
        finally:
            process.terminate()


def wait_until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.1)


def show(client: peerd.Client) -> None:
    model = client.centroids()
    print(f"  model {model['version']}, from {model['points']} readings in {model['peers']} buildings")
    for centroid in sorted(model["centroids"], key=lambda centroid: centroid["center"]):
        temperature, humidity, co2 = centroid["center"]
        print(f"    {centroid['share']:.0%} at {temperature:.1f} C, {humidity:.0f}% humidity, {co2:.0f} ppm")


def main() -> None:
    with ExitStack() as stack:
        first = stack.enter_context(gateway("north"))
        others = [stack.enter_context(gateway(name, f"--join={first['listen']}")) for name in ("east", "west")]
        fleet = [stack.enter_context(peerd.Client(each["ingest"], each["http"])) for each in (first, *others)]
        north, east, west = fleet
        wait_until(lambda: north.status()["peers"] == 3)

        print("Every building reports, and any gateway can answer for all of them.")
        for client in fleet:
            client.send(readings(ROOMS, WINDOW))
        west.rebuild()  # A model would come by itself. This waits for one that has every reading in it.
        show(west)

        print("More of the same goes by.")
        before = sum(client.status()["traffic"]["bytes_sent"] for client in fleet)
        for _ in range(20):
            for client in fleet:
                client.send(readings(ROOMS, 500))
            time.sleep(0.1)
        sent = sum(client.status()["traffic"]["bytes_sent"] for client in fleet) - before
        print(f"  30000 readings cost {sent} bytes between the gateways")

        print("A sensor fails.")
        receipt = east.send([{"temperature": 21.5, "humidity": 44, "co2": -200, "room": "E12"}])
        print(f"  rejected: {receipt['errors'][0]['reason']}")

        print("The ventilation fails in the north and the east. The west learns of it unasked.")
        version = west.centroids()["version"]
        for client in (north, east):
            client.send(readings(STUFFY_ROOMS, WINDOW))
        wait_until(lambda: west.centroids()["version"] > version)
        show(west)


if __name__ == "__main__":
    main()
