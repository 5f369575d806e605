from itertools import combinations

import numpy as np
from PIL import Image, ImageCms

from segattn.io import read_mask
from segattn.runtime.limits import MAX_CLASSES
from segattn.volumes.colours import label_colours, parse_colour, with_default_colours
from segattn.volumes.labels import LabelMap


def looks(values):
    """By value, each default colour in CIELAB, as LittleCMS computes it."""
    colours = np.array([list(map(parse_colour, label_colours(LabelMap.of_values(values))))], np.uint8)
    transform = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    lab = np.asarray(ImageCms.applyTransform(Image.fromarray(colours), transform))[0]
    return dict(zip(values, np.column_stack([lab[:, 0] / 2.55, lab[:, 1:].view(np.int8)]), strict=True))


def test_the_most_labels_that_a_model_can_have_all_differ_in_colour():
    colours = with_default_colours([None] * MAX_CLASSES, range(1, MAX_CLASSES + 1))
    assert len(set(colours)) == MAX_CLASSES
    assert min(map(max, colours)) > 100


def test_a_chosen_colour_displaces_only_the_default_that_it_equals():
    first, second, third = with_default_colours([None] * 3, [1, 2, 3])
    colours = with_default_colours([None, first, None], [1, 2, 3])
    assert colours[1:] == [first, third]
    assert colours[0] not in (first, second, third)


def test_a_label_keeps_its_colour_whichever_others_a_mask_holds():
    model = label_colours(LabelMap.parse({f"organ {value}": value for value in range(1, 118)}))
    assert label_colours(LabelMap.of_values([5, 52, 117])) == [model[4], model[51], model[116]]
    assert label_colours(LabelMap.of_values([255])) == model[:1]


def test_labels_that_would_share_a_colour_do_not():
    kidneys = LabelMap.parse({"left": 1, "right": 2, "both": [1, 2], "far": 1022, "negative": -3})
    assert len(set(label_colours(kidneys, {"right": "#00D5FF"}))) == 5


def test_the_labels_of_a_whole_body_look_different_and_consecutive_ones_very_much_so():
    lab = looks(range(1, 118))
    assert min(np.linalg.norm(lab[a] - lab[b]) for a, b in combinations(lab, 2)) > 12
    assert min(np.linalg.norm(lab[value] - lab[value + 1]) for value in range(1, 117)) > 40


def test_organs_that_touch_look_different(real_data):
    values = read_mask(real_data / "abdomen/example_seg.nii.gz").array[0]
    lab = looks(np.unique(values)[1:].tolist())
    stacks = (np.moveaxis(values, axis, 0) for axis in range(3))
    beside = {pair for stack in stacks for pair in zip(stack[1:].flat, stack[:-1].flat, strict=True)}
    differences = [np.linalg.norm(lab[a] - lab[b]) for a, b in beside if a and b and a != b]
    assert len(differences) > 50 and min(differences) > 15
