"""The dataset check: every file is read once, and all that is wrong is listed together.

A check that needs only one case goes in `case_checks`, and one that compares cases goes in `dataset_checks`,
or in `scale_checks` if it is about units.
`run_checks` runs both kinds, and `report` holds the result.
"""

from segattn.data.check.case_checks import CaseSummary
from segattn.data.check.report import CheckReport, problem_lines
from segattn.data.check.run_checks import MAX_READERS, check_dataset
