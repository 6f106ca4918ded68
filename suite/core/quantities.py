"""Numbers as people read them."""

import math

from rich.filesize import pick_unit_and_suffix


def compact(value: float) -> str:
    """Three digits and an SI prefix. An unknown value is empty."""
    if math.isnan(value):
        return ""
    unit, suffix = pick_unit_and_suffix(int(value), ["", "k", "M", "G", "T", "P", "E"], 1000)
    return f"{float(f'{value / unit:.3g}'):g}{suffix}"
