"""No gate: the control in every comparison."""

from torch import Tensor

from segattn.gates._interface import Expose, Gate


class NoGate(Gate):
    """The plain skip of Ronneberger et al., "U-Net", arXiv:1505.04597."""

    paper = "Ronneberger et al. 2015, arXiv:1505.04597"
    attends_to = "nothing"
    is_local = True

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        return x
