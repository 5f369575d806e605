"""Whether the PET series of a dataset are read in SUV. Either all are or none is, so that they share a scale."""

from dataclasses import replace

from segattn.data.cases import Dataset
from segattn.errors import Problem, collect_problems
from segattn.io.reading import is_pet_series, reading


def with_suv(dataset: Dataset, *, wanted: bool) -> Dataset:
    """The dataset with `Case.suv` set, and a warning for each series that prevents SUV."""
    series = [image for case in dataset.cases if case.split != "test" for image in case.images if is_pet_series(image)]
    if not series:
        return dataset
    refusals = []
    for path in series if wanted else ():
        with collect_problems() as problems, reading(path) as format:
            format.require_suv(path)
        refusals += [problem for problem in problems if problem.severity == "error"]
    outcome = "So no series of this dataset is converted to SUV."
    warnings = [Problem("warning", f"{each.cause} {outcome}", each.remedy, each.file) for each in refusals]
    cases = [replace(case, suv=wanted and not refusals) for case in dataset.cases]
    return replace(dataset, cases=cases, problems=(*dataset.problems, *warnings))
