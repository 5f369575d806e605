"""`segattn view`: the viewer, in a notebook or as a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segattn.errors import AnyPath, InputError
from segattn.runtime.extras import import_extra
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.runtime.outputs import OutputFolder
from segattn.viz.options import resolve_options
from segattn.viz.panels import OPACITY
from segattn.viz.reading import read_case
from segattn.viz.viewer import Viewer
from segattn.volumes.sizes import SizeOption

if TYPE_CHECKING:
    from segattn.inference.model import Model


def view(
    subject: Any,
    *,
    mask: Any = None,
    reference: Any = None,
    model: "AnyPath | Model | None" = None,
    spacing_mm: SizeOption = None,
    frame: int | None = None,
    site: str | None = None,
    head: int = 0,
    channel: int | None = None,
    voxel: Sequence[int] | None = None,
    window: Sequence[float] | None = None,
    opacity: float = OPACITY,
    hide: Sequence[str] = (),
    out: AnyPath | None = None,
    overwrite: bool = False,
) -> Viewer:
    """Explore a prediction or a scan in the browser: in a notebook, or on a page that works offline.

    The viewer opens on what `figure` draws for the same arguments. It needs the `notebook` extra. Without that, a
    notebook gets a warning and the still picture.

    Args:
        subject: A `Prediction`, or anything that `read_volume` takes.
        mask: A mask to outline on a bare scan, as a file or an object, stored in any orientation.
        reference: Another mask, which is dashed if it is drawn beside a prediction or `mask`.
        model: A model, a model folder, a packed model or a run folder. It gives the labels' names and colours, and
            without `mask` it predicts the scan, with its attention maps.
        spacing_mm: The size of a bare scan's voxels, as for `--spacing-mm`. A prediction has its size already.
        frame: Which frame of a series in time is shown, counted from 0. A 4D mask gives the same frame.
        site: The gate whose map is shown first.
        head: The head of that map that is shown first.
        channel: The scan's channel that is shown first.
        voxel: The indices (i, j, k), in the scan's own order, at which the planes first meet.
        window: The intensities that are first drawn black and white.
        opacity: The opacity that the map starts with, from 0 to 1.
        hide: The names of the labels that are hidden at first.
        out: Also write the viewer to this `.html` file. It holds the whole scan.
        overwrite: Replace an earlier page there.

    Returns:
        An object that shows itself as the last line of a cell, or through IPython's `display`.

    Raises:
        InputError: If a file cannot be read, a mask cannot be placed on the scan, an option is out of range, or `out`
            exists already or is asked for without the `notebook` extra.

    Example:
        >>> prediction = segattn.load_model("runs/first").predict("scan.nii.gz", attention=True)
        >>> segattn.view(prediction, out="scan.html")
        <segattn viewer of ... voxels, for a notebook>
    """
    page = None if out is None else Path(out)
    folder = page and _claimed_folder(page, overwrite)
    case = read_case(subject, mask, reference, model, spacing_mm, frame)
    viewer = Viewer(case, resolve_options(case, site, head, channel, voxel, window, opacity, hide))
    if page and folder:
        with refusing_lack_of_memory("write this page", page), folder.write(page.name) as path:
            viewer._write_page(path, page.stem)
    viewer._warn_if_still()
    return viewer


def _claimed_folder(page: Path, overwrite: bool) -> OutputFolder:
    """Refuse a page that cannot be written before a model spends its time on the scan."""
    if page.is_dir() or page.suffix.lower() not in (".html", ".htm"):
        raise InputError("This is not the name of a page.", "Give a file that ends in .html as --out.", page)
    import_extra("ipyniivue", "notebook", "The viewer")
    folder = OutputFolder(page.parent)
    folder.claim(page.name, overwrite=overwrite)
    return folder
