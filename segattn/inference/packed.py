"""A model folder as one zip file. What a zip says of its own paths and sizes is checked before anything is unpacked."""

import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from segattn.errors import InputError, gathered_warnings, refusing_os_errors
from segattn.runtime.limits import MAX_PACKED_BYTES, MAX_PACKED_FILES, MAX_PACKING_RATIO

# The ratio does not apply below this size, since text and an untrained network may well shrink further.
_SMALL_BYTES = 64 << 20
_PACK_AGAIN = "Ask for the file that `segattn pack` wrote."


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def write_zip(folder: Path, out: Path) -> None:
    """Pack the files of a folder. They get no date and no owner, so the same model always gives the same bytes."""
    files = sorted(folder.glob("[!.]*"))
    if sum(file.stat().st_size for file in files) > MAX_PACKED_BYTES:
        raise InputError(f"The model is past the limit of {MAX_PACKED_BYTES >> 30} GiB.", "Hand over its folder.")
    with ZipFile(out, "w") as archive:
        for file in files:
            entry = ZipInfo(file.name)
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, file.read_bytes())


@contextmanager
def unpacked(file: Path) -> Iterator[Path]:
    """A temporary folder with the zip's files. What the block finds wrong with them is said of the zip."""
    with TemporaryDirectory(prefix="segattn-model-") as folder, gathered_warnings(merge=False) as problems:
        try:
            _extract(file, folder)
            yield _content(Path(folder))
        except InputError as error:
            raise InputError(error.problem.cause, error.problem.remedy, file) from None
        finally:
            problems[:] = [replace(problem, file=str(file)) for problem in problems]


def _content(root: Path) -> Path:
    """Unpacking a zip and zipping it again puts its files into a folder, beside which macOS adds one of its own."""
    entries = [entry for entry in root.glob("[!.]*") if entry.name != "__MACOSX"]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else root


@refusing_os_errors("unpack the model into the temporary folder")
def _extract(file: Path, folder: str) -> None:
    try:
        with ZipFile(file) as archive:
            _require_within_limits(archive.infolist(), file.stat().st_size)
            for entry in archive.infolist():
                _require_plain(entry)
                # Windows PowerShell writes backslashes.
                entry.filename = entry.filename.replace("\\", "/")
            # This writes no more of a file than its stated size.
            archive.extractall(folder, archive.infolist())
    except (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error):
        raise InputError("The zip is damaged, truncated or encrypted.", _PACK_AGAIN) from None


def _require_within_limits(entries: list[ZipInfo], packed_bytes: int) -> None:
    if len(entries) > MAX_PACKED_FILES:
        raise InputError(f"The zip has {len(entries):,} files, past the limit of {MAX_PACKED_FILES:,}.", _PACK_AGAIN)
    size = sum(entry.file_size for entry in entries)
    cause = f"The zip unpacks to {size >> 20:,} MiB, past the limit of"
    if size > MAX_PACKED_BYTES:
        raise InputError(f"{cause} {MAX_PACKED_BYTES >> 30} GiB.", _PACK_AGAIN)
    if size > max(_SMALL_BYTES, MAX_PACKING_RATIO * packed_bytes):
        raise InputError(f"{cause} {MAX_PACKING_RATIO} times its own size.", _PACK_AGAIN)


def _require_plain(entry: ZipInfo) -> None:
    # Windows knows both kinds of slash, and drives too.
    path, name = PureWindowsPath(entry.filename), f"{entry.filename!r:.100}"
    if path.anchor or ".." in path.parts:
        raise InputError(f"The zip's path {name} leaves its folder.", _PACK_AGAIN)
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise InputError(f"The zip's entry {name} is a link or a device, and no file.", _PACK_AGAIN)
    # Python unpacks the other methods without a bound on memory.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError(f"The zip's entry {name} is compressed by another method than deflate.", _PACK_AGAIN)
