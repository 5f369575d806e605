from segattn.runtime.limits import MAX_CLASSES
from segattn.volumes.colours import with_default_colours


def test_the_most_labels_that_a_model_can_have_all_differ_in_colour():
    colours = with_default_colours([None] * MAX_CLASSES)
    assert len(set(colours)) == MAX_CLASSES
    assert min(map(max, colours)) > 150


def test_a_chosen_colour_displaces_only_the_default_that_it_equals():
    first, second, third = with_default_colours([None] * 3)
    colours = with_default_colours([None, first, None])
    assert colours[1:] == [first, third]
    assert colours[0] not in (first, second, third)
