"""The two codes by which a DICOM SEG and 3D Slicer describe a segment: a broad category, and a type within it."""

from segattn.volumes.structures import Code

_TISSUE = Code("SCT", "85756007", "Tissue")
# By the number of the DICOM context group that lists their types.
_CATEGORIES = {
    7191: _TISSUE,
    7192: Code("SCT", "91723000", "Anatomical Structure"),
    7193: Code("SCT", "260787004", "Physical object"),
    7194: Code("SCT", "49755003", "Morphologically Abnormal Structure"),
}


def category_and_type(code: Code | None) -> tuple[Code, Code]:
    """Tissue stands in for a code that is not given, and for a category that DICOM does not know."""
    if code is None:
        return _TISSUE, _TISSUE
    from pydicom.sr.codedict import Collection

    for group, category in _CATEGORIES.items():
        types = Collection(f"CID{group}").concepts.values()
        if any((one.scheme_designator, one.value) == (code.scheme, code.value) for one in types):
            return category, code
    return _TISSUE, code
