"""Structural tags for an agent run, computed with no model call."""

from spanloom.signals.calibration import Calibrator
from spanloom.signals.evaluators import signal_evaluators
from spanloom.signals.measures import MEASURE_NAMES
from spanloom.signals.report import SignalReport, SignalResult, compute_signals
from spanloom.signals.runs import to_trajectory
from spanloom.signals.tags import TAG_NAMES, tags_of
from spanloom.signals.thresholds import Thresholds

__all__ = [
    "MEASURE_NAMES",
    "TAG_NAMES",
    "Calibrator",
    "SignalReport",
    "SignalResult",
    "Thresholds",
    "compute_signals",
    "signal_evaluators",
    "tags_of",
    "to_trajectory",
]
