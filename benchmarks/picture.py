"""Make the README's picture: a gate's map on an unseen phantom, from a model that is trained here.

python benchmarks/picture.py
"""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import segattn

PICTURE = Path(__file__).parents[1] / "docs/attention.png"
STEPS, CASE, SITE = 400, "phantom_029.nii.gz", "skip1"


def row(result: segattn.Prediction, *, upper: bool, **options: object) -> Image.Image:
    file = BytesIO()
    figure = segattn.figure(result, site=SITE, **options)
    figure.savefig(file, format="png")
    picture = Image.open(file).convert("RGB")
    # The two rows share the upper one's titles and the lower one's legend.
    panels = figure.axes[0].bbox
    top, bottom = (0, picture.height - panels.y0 + 8) if upper else (picture.height - panels.y1, picture.height)
    return picture.crop((0, top, picture.width, bottom))


def main() -> None:
    with TemporaryDirectory() as folder:
        dataset = segattn.make_phantoms(Path(folder) / "phantoms")
        run = segattn.train(dataset, out=Path(folder) / "run", steps=STEPS, cache=Path(folder) / "cache")
        result = segattn.load_model(run).predict(dataset / "imagesTs" / CASE, attention=True)
        reference = segattn.read_volume(dataset / "labelsTs" / CASE)
    scan = row(result, upper=True, reference=reference, opacity=0)
    attention = row(result, upper=False, reference=reference, opacity=0.75)
    picture = Image.new("RGB", (scan.width, scan.height + attention.height))
    picture.paste(scan)
    picture.paste(attention, (0, scan.height))
    picture.save(PICTURE, optimize=True)
    print(f"{PICTURE.name}: {PICTURE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
