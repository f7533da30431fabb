"""Prepares the forms that decide a flaw's conflicts, with the effects of each choice, and reads the sent forms."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, unquote

from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.disputed_span import DisputedSpan
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.operations.decide import Ruling
from concelier_pipeline.queries.conflict_view import ConflictView, FollowedSide
from concelier_pipeline.queries.effects.comparing import DecisionEffects
from concelier_pipeline.queries.effects.in_span import effects_in_span
from concelier_pipeline.queries.effects.report import Effects
from concelier_pipeline.snapshot.catalog import Catalog

# This choice means that each span has a choice of its own, in the field `span-ID`.
_BY_SPAN = "spans"


class FormOption(NamedTuple):
    value: str
    label: str
    effects: Effects
    # The number of the conflict's spans that the option does not change.
    spans_left: int = 0


class RefusedForm(NamedTuple):
    """Holds a form that was not saved, so that the page can show it again."""

    # `decide` or `withdraw`.
    action: str
    typed: Mapping[str, str]
    fault: str
    status: int


class DecisionForms:
    """Gives the options of one flaw's forms. Nothing is worked out until a template asks for it."""

    def __init__(self, catalog: Catalog, key: str) -> None:
        self._catalog, self._key = catalog, key
        self._options: dict[tuple[str, FollowedSide], FormOption] = {}

    @cached_property
    def _effects(self) -> DecisionEffects:
        return DecisionEffects(self._catalog, self._key)

    def options(self, view: ConflictView) -> list[FormOption]:
        return [self._option(view, choice) for choice in (*view.choices(), FollowedSide())]

    def span_options(self, view: ConflictView, span: DisputedSpan) -> list[FormOption]:
        of_whole_conflict = (self._option(view, choice) for choice in (*view.choices([span]), FollowedSide()))
        return [option._replace(effects=effects_in_span(option.effects, span)) for option in of_whole_conflict]

    def withdrawal_options(self, view: ConflictView) -> list[FormOption]:
        def option(value: str, label: str, withdrawn: Sequence[Decision]) -> FormOption:
            return FormOption(value, label, self._effects.of(view.decisions_after(withdrawn=withdrawn)))

        if len(view.live) == 1:
            return [option("", f"Decision {view.live[0].id}: {view.live[0].in_words}", view.live)]
        single = [option(str(live.id), f"Decision {live.id}: {live.in_words}", [live]) for live in view.live]
        return [option("", "All of them", view.live), *single]

    def _option(self, view: ConflictView, choice: FollowedSide) -> FormOption:
        if (view.reason, choice) not in self._options:
            draft = view.draft(choice)
            label = "F" + draft.in_words[1:] if choice.prefer else "Acknowledge it, and follow nobody"
            effects = self._effects.of(view.decisions_after([draft]))
            option = FormOption(_form_value(choice), label, effects, len(view.spans) - len(draft.spans))
            self._options[view.reason, choice] = option
        return self._options[view.reason, choice]


def _form_value(choice: FollowedSide) -> str:
    """Returns `acknowledge`, or `prefer SOURCE/RECORD SCORER` without the parts that the choice lacks."""
    record = f"/{quote(choice.record)}" if choice.record else ""
    return f"prefer {choice.prefer}{record} {choice.scorer or ''}".strip() if choice.prefer else "acknowledge"


def rulings_of(typed: Mapping[str, str], author: str) -> list[Ruling]:
    """Returns what a form asks for: one ruling, or one for each side that some spans are to follow."""
    signed = Ruling(typed.get("reason", ""), typed.get("why", ""), author, expires_at=typed.get("expiresAt") or None)
    spans_by_value: dict[str, list[str]] = {}
    for name, value in typed.items():
        if name.startswith("span-") and value:
            spans_by_value.setdefault(value, []).append(name.removeprefix("span-"))
    if (choice := typed.get("choice", "")) != _BY_SPAN:
        if spans_by_value:
            raise UsageError('single spans are chosen too. Choose "Decide span by span", or leave each span as it is.')
        return [_chosen(signed, choice)]
    if not spans_by_value:
        raise UsageError("choose whom to follow in at least one span")
    return [_chosen(signed, value)._replace(spans=spans) for value, spans in spans_by_value.items()]


def _chosen(ruling: Ruling, value: str) -> Ruling:
    kind, _, followed = value.partition(" ")
    side, _, scorer = followed.partition(" ")
    source, _, record = side.partition("/")
    return ruling._replace(
        prefer=source or None, acknowledge=kind == "acknowledge", scorer=scorer or None, record=unquote(record) or None
    )
