import numpy as np

from segattn.data.phantoms import make_phantom
from tests.builders import dice


def test_no_threshold_finds_the_lesions_even_if_chosen_for_each_scan():
    best = []
    for seed in range(24, 30):
        image, mask = (volume.array for volume in make_phantom(seed))
        best.append(max(dice(image > level, mask > 0) for level in np.linspace(0, image.max(), 50)))
    assert 0.2 < np.mean(best) < 0.5
