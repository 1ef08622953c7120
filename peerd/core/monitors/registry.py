"""Every monitor that a peer runs. Status, metrics, checkpoints and the simulator go over this list."""

from peerd.core.drift.monitor import DriftMonitor
from peerd.core.models.kmeans import KMeansMonitor
from peerd.core.models.mean import MeanMonitor
from peerd.core.monitors.monitor import Monitor
from peerd.core.monitors.threshold import ThresholdMonitor

# A monitor's place in the list is its number on the wire.
MONITORS: list[type[Monitor]] = [MeanMonitor, KMeansMonitor, ThresholdMonitor, DriftMonitor]
