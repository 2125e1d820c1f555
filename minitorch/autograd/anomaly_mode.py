"""Finding the line behind a NaN gradient, like `torch.autograd.anomaly_mode`.

An error in backward has a traceback that ends at `loss.backward()`. In this mode each node remembers the
stack that recorded it, and the engine shows that stack if the node fails or returns NaN.
"""

from __future__ import annotations

from minitorch.core.state import settings


class set_detect_anomaly:
    """Switch anomaly detection on or off at once; in a `with` block, until its end. It is slow."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = settings.detect_anomaly, settings.check_nan
        settings.detect_anomaly, settings.check_nan = mode, mode and check_nan

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        settings.detect_anomaly, settings.check_nan = self._before


class detect_anomaly:
    """Detect anomalies within a `with` block. To be shown the line, put the forward pass in it too."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan

    def __enter__(self) -> None:
        self._switch = set_detect_anomaly(True, self.check_nan)

    def __exit__(self, *exception: object) -> None:
        self._switch.__exit__()


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return settings.detect_anomaly
