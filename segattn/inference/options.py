"""The options of a prediction."""

from dataclasses import dataclass
from typing import get_args

from segattn.errors import InputError, unknown_name, warn
from segattn.inference.engines import ENGINES
from segattn.runtime.choices import PredictionPrecision, WindowChoice
from segattn.runtime.devices import cpu_has_int8


@dataclass(frozen=True)
class PredictOptions:
    """The options of `Model.predict`, which describes them."""

    attention: bool = False
    probabilities: bool = False
    tta: bool = False
    precision: str = "auto"
    engine: str = "torch"
    frames: bool = False
    windows: str = "auto"

    def check(self) -> None:
        if self.engine not in ENGINES:
            raise unknown_name("engine", self.engine, ENGINES)
        if self.precision not in get_args(PredictionPrecision):
            raise unknown_name("precision", self.precision, get_args(PredictionPrecision))
        if self.windows not in get_args(WindowChoice):
            raise unknown_name("choice of windows", self.windows, get_args(WindowChoice))
        if self.precision == "int8" and self.engine != "openvino":
            raise InputError("Only OpenVINO computes in int8.", "Add --engine openvino, or leave out --precision.")
        if self.precision == "int8" and not cpu_has_int8():
            cause = "This processor has no instructions for int8, so it gains less from it and rounds more coarsely."
            warn(cause, "Compare its time with that of --precision auto.", severity="note")
