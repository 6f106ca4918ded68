"""The leaderboard in brief, as LaTeX that needs no package."""

import re
import unicodedata

from shiftbench.suite.report.leaderboard import METHOD, Leaderboard
from shiftbench.suite.report.tables import Table

_LINES_A_PAGE = 40

# \@nodocument is \relax only within a document, so the file compiles alone and under \input.
_OPENING = r"""\def\shiftbenchend{}
\expandafter\ifx\csname @nodocument\endcsname\relax\else
\documentclass{article}
\ifdefined\pdfpagewidth\pdfpagewidth=36cm\fi
\textwidth=32cm \oddsidemargin=0cm
\begin{document}
\def\shiftbenchend{\end{document}}
\fi"""

_SPECIAL = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: f"${character}$" for character in "<>|"},
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r'\texttt{"}',
    "±": r"$\pm$",
    "†": r"\dag{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "æ": r"\ae{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def to_latex(leaderboard: Leaderboard) -> str:
    parts = [_OPENING, *map(_table, leaderboard.tables), escape(METHOD), r"\shiftbenchend"]
    return "\n\n".join(parts) + "\n"


def _table(table: Table) -> str:
    def row(cells: list[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    columns, texts = "l" * table.labels + "r" * (len(table.header) - table.labels), table.texts
    lines = [rf"\bigskip\noindent\textbf{{{escape(table.title)}}}\par\nobreak\smallskip"]
    for first in range(0, len(texts), _LINES_A_PAGE):
        lines += rf"\noindent\begin{{tabular}}{{{columns}}}", r"\hline", row(table.header)
        lines += r"\hline", *map(row, texts[first : first + _LINES_A_PAGE])
        lines += r"\hline", r"\end{tabular}\par\smallskip"
    return "\n".join(lines) + rf"\noindent{{\small {escape(table.note)}}}" * bool(table.note)


def escape(text: str) -> str:
    return re.sub(r"(?<![\w}])-(?=\d)", "$-$", "".join(map(_character, text)))


def _character(character: str) -> str:
    """A character in LaTeX, or its code point if the standard fonts lack it."""
    if character in _SPECIAL or " " <= character <= "~":
        return _SPECIAL.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    name = unicodedata.name(character, "").replace("LAMDA", "LAMBDA")
    greek = re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)([A-Z]+)", name)
    if greek and "\u03b1" <= character <= "\u03c9":
        return f"$\\{greek[1].lower()}$"
    return f"U+{ord(character):04X}"
