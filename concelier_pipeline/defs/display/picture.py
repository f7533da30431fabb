"""Draws how often each pair of scorers disagrees, as a bar chart in a very small SVG."""

from base64 import b64encode
from html import escape

import dagster as dg

from concelier_pipeline.defs.display.markdown import HIDDEN_FROM
from concelier_pipeline.queries.overview import Pair

_CAPTION = (
    "Each bar is the share of the flaws that both scorers rate in which they give another band or vector. "
    "A mirror counts as its original; cna assigned the CVE, and adp added to it."
)

_MOST_PAIRS = 10
_ROW, _BAR, _LETTER = 22, 120, 7


def _svg(pairs: list[Pair]) -> str:
    bars, labels, longest = "", "", 0
    for number, pair in enumerate(sorted(pairs, key=lambda pair: -pair.apart / pair.both_rate), 1):
        share, y = pair.apart / pair.both_rate, _ROW * number
        label = f"{pair.one} v {pair.other} ({pair.apart:,} of {pair.both_rate:,}) {share:.0%}"
        bars += f"M8 {y - 5}h{_BAR * share:.0f}"
        labels += f'<text y="{y}">{escape(label)}</text>'
        longest = max(longest, len(label))
    left = _LETTER * longest
    width, height = left + _BAR + 16, _ROW * len(pairs) + 12
    # The picture has its own white background, so that it is readable in the dark theme too.
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="-{left} 0 {width} {height}" '
        'style="font:13px sans-serif;background:#fff" text-anchor="end">'
        f'<path stroke="#54d" stroke-width="15" d="{bars}"/>{labels}</svg>'
    )


def pair_chart(pairs: list[Pair]) -> tuple[dg.MarkdownMetadataValue, dg.MarkdownMetadataValue]:
    """Returns the chart and its caption as Markdown. The chart has as many pairs as fit before the UI would hide it.

    `pairs` must start with the pairs that rate the most flaws in common. Pairs are dropped from the end, because a
    share of only a few flaws says the least.
    """
    for count in range(min(len(pairs), _MOST_PAIRS), 0, -1):
        markdown = f"![bars](data:image/svg+xml;base64,{b64encode(_svg(pairs[:count]).encode()).decode()})"
        if len(markdown) < HIDDEN_FROM:
            selection = (
                f"**The bars show only {count} of {len(pairs):,} pairs: those that rate the most flaws in common.** "
                'Smaller pairs may differ more often; see "by pair of scorers". '
            )
            return dg.MetadataValue.md(markdown), dg.MetadataValue.md(selection * (count < len(pairs)) + _CAPTION)
    return dg.MetadataValue.md("No two scorers rate the same flaw."), dg.MetadataValue.md(_CAPTION)
