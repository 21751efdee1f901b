"""Token counts and windows.

`text`, `rare` and `media` estimate content; `meter` adds it up over a request; `calibration` corrects the sum by what
the provider reports; `models` and `windows` say how much fits.
"""

from foldlog.meter.calibration import Calibration
from foldlog.meter.meter import Meter, Tally
from foldlog.meter.text import estimate_text
from foldlog.meter.windows import Windows

__all__ = ["Calibration", "Meter", "Tally", "Windows", "estimate_text"]
