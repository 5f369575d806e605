"""From a user's files to preprocessed cases on disk. Nothing here imports torch.

In the order in which a run uses them:

- `layouts` finds the files of each case, and returns the `Dataset` that `cases` defines. It names the cases with
  `case_names`, and reads declared channels and labels with `dataset_json`.
- `reading` reads a case's channels and its reference onto one grid.
- `check` reads every case once, and lists all that is wrong.
- `splits` divides the cases into training and validation, and `split_record` stores the division.
- `preprocess` turns a scan into the network's input, and `cache` keeps the result on disk.

`phantoms` generates the dataset of the demo.
"""
