"""Formats a decision as one line.

This is a module of its own so that `match`, which prints such lines, need not import the code that formats a whole
conflict.
"""

from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.text import listed

_MOST_SPANS = 3


def decision_line(decision: Decision) -> str:
    state = "" if decision.state == "standing" else f" ({decision.state})"
    until = f" until {decision.expires_at[:10]}" if decision.expires_at else ""
    spans = f" in {listed((span.in_words for span in decision.own_spans), _MOST_SPANS, '; ')}" * bool(
        decision.own_spans
    )
    signed = f"by {decision.author} on {decision.at[:10]} (decision {decision.id})"
    return f"{decision.reason}: {decision.in_words}{spans}{until}{state}, {signed}: {' '.join(decision.why.split())}"
