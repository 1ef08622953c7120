import numpy as np

from peerd import limits
from peerd.numerics.sources import Report
from peerd.numerics.window import Window


def labels_of(window):
    codes = np.concatenate([window.sources.codes[span] for span in window.spans(window.start, window.end)])
    return [source and source.label for source in map(window.sources.by_code.__getitem__, codes)]


def add(window, labels, now=0.0):
    window.add(np.zeros((len(labels), 1)), now, labels if any(labels) else None)


def test_each_row_keeps_its_label_while_others_are_forgotten(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LABELS", 3)
    random, window, sent = np.random.default_rng(0), Window(10, 1), []
    for _ in range(2000):
        kinds = random.choice([1, 4, 50])
        labels = [str(number) if number else None for number in random.integers(kinds, size=random.integers(1, 14))]
        add(window, labels)
        window.sources.report([Report(str(random.integers(50)), True)], 0.0)
        sent += labels
        assert labels_of(window) == sent[-10:]
        assert len(window.sources) <= 10 + 2 * 3 + 2
    assert len(window.sources.by_code) <= 1 + 10 + 2 * 3 + 2 + 13


def test_request_ids_do_not_push_out_a_silent_device(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LABELS", 20)
    window = Window(10, 1)
    add(window, ["device"] * 30, now=1.0)
    window.sources.report([Report("device", True, "x")] * 2 + [Report("device", True), Report("device", False)], 2.0)
    for number in range(1000):
        add(window, [f"request-{number}"], now=3.0)
    device = window.sources.get("device")
    assert (device.last_heard, device.accepted, device.rejected, device.rejected_by_field) == (2.0, 30, 3, {"x": 2})
    assert window.sources.get("request-0") is None
    assert all(window.sources.get(f"request-{number}") for number in range(970, 1000))
    assert len(window.sources) <= 31 + 4
