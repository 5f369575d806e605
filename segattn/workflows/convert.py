"""`segattn convert`: a mask into another format."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segattn.errors import AnyPath, InputError, gathered_warnings
from segattn.inference.mask_file import MaskFile
from segattn.io import holds_structures, read_volume, require_writable, write_structures, write_volume
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.runtime.outputs import OutputFolder

if TYPE_CHECKING:
    from segattn.inference.model import Model
    from segattn.inference.model_folder import ModelSpec


@gathered_warnings()
def convert(
    mask: AnyPath,
    out: AnyPath,
    *,
    scan: Any = None,
    structure: Sequence[str] = (),
    model: "AnyPath | Model | None" = None,
    overwrite: bool = False,
) -> dict[int, str]:
    """Write a mask in another format. A SEG or an RTSTRUCT carries the identifiers of the scan's patient.

    Args:
        mask: A label map, a Slicer segmentation, an RTSTRUCT or a DICOM SEG.
        out: The file. Its ending gives the format, such as `.nii.gz`, `.seg.nrrd`, `.seg.dcm` or `.rtstruct.dcm`.
        scan: Anything that `read_volume` takes. It gives the grid, and is the series that DICOM output refers to.
        structure: The names of the structures to take, in any letter case. They get the values 1 to n in this order.
            By default all are taken in the file's order, and a plain label map keeps its values.
        model: A model, or its folder, zip or run folder, which gives the labels' names, colours and codes.
        overwrite: Replace an earlier output there.

    Returns:
        The name of each structure, by its value or number in the new file.

    Raises:
        InputError: A file cannot be read, a structure is unknown, the mask is not on the scan's grid, a format needs
            a scan that is not given, or `out` exists already. Nothing is written then.

    Example:
        >>> _ = segattn.predict("runs/first", "scan.nii.gz", out="predictions")
        >>> names = segattn.convert("predictions/scan.nii.gz", "scan.seg.nrrd", model="runs/first")
        >>> names == segattn.load_model("runs/first").predict("scan.nii.gz").label_names
        True
    """
    mask, out = Path(mask), Path(out)
    if out.is_dir() or out.resolve() == mask.resolve():
        raise InputError("This is a folder, or the mask itself.", "Give the name of a new file as --out.", out)
    scan = None if scan is None else read_volume(scan)
    require_writable(out, scan)
    folder = OutputFolder(out.parent)
    folder.claim(out.name, overwrite=overwrite)
    with refusing_lack_of_memory("convert this mask", mask):
        contents = MaskFile.read(mask, scan, None if model is None else _spec_of(model))
        if structure:
            contents = contents.only([structure] if isinstance(structure, str) else structure)
        with folder.write(out.name) as path:
            if holds_structures(out.name):
                return write_structures(path, contents.structures, contents.like)
            write_volume(path, contents.label_map())
            return contents.names()


def _spec_of(model: "AnyPath | Model") -> "ModelSpec":
    # Only a model needs torch.
    from segattn.inference.model import Model, load_model

    return (model if isinstance(model, Model) else load_model(model, device="cpu"))._spec
