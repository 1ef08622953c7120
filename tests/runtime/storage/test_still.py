from unittest.mock import Mock

import numpy as np
import pytest

from peerd.numerics.window import Window
from peerd.runtime.storage import still


@pytest.fixture
def window(monkeypatch):
    monkeypatch.setattr(still, "PIECE_VALUES", 8)
    window = Window(100, 1)
    window.add(np.arange(130.0)[:, None], 0)
    return window


@pytest.mark.parametrize("arrivals", [0, 1, 8, 30, 250])
def test_it_is_the_window_of_its_moment_however_fast_points_arrive(window, arrivals):
    pieces, most_copied = [], 0
    with still.Still(window) as moment:
        for piece in moment:
            pieces.append(piece)
            window.add(np.full((arrivals, 1), 0.1), 0)
            most_copied = max(most_copied, len(moment._copied))
    assert np.concatenate(pieces).ravel().tolist() == list(range(30, 130))
    assert (most_copied > 0) == (arrivals > 8)


def test_short_memory_fails_the_save_and_not_the_arrivals(window, monkeypatch):
    with still.Still(window) as moment:
        monkeypatch.setattr(moment, "_copy", Mock(side_effect=MemoryError))
        window.add(np.array([[7.0]]), 0)
        with pytest.raises(MemoryError):
            list(moment)
    assert window.recent(1).tolist() == [[7]]


def test_an_abandoned_save_cannot_finish(window):
    with still.Still(window) as moment:
        pieces = iter(moment)
        next(pieces)
    with pytest.raises(InterruptedError):
        next(pieces)
