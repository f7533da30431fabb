"""Runs a tutorial as it is printed, and compares each step's output with the page.

A step is a `sh` or `python` block. The `text` block that directly follows it is its output, in which a line of `...`
stands for any number of lines. A step that has no such block must print nothing.
"""

import io
import re
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from difflib import SequenceMatcher, get_close_matches

_STEP = re.compile(
    r"^```(?P<language>sh|python)\n(?P<code>(?:(?!```).*\n)*)```\n(?:\n```text\n(?P<shown>(?:(?!```).*\n)*)```\n)?",
    re.MULTILINE,
)
_GAP = "..."
# The id of a run or of a correction differs each time.
_FRESH_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|LOCAL-[0-9A-F]{12}")
# The examples' own dates are in 2024 and the tutorials' expiries in 2099. Any other date comes from the clock.
_PRESENT = re.compile(r"\b(?!2024|2099)\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


def _masked(lines):
    return [_PRESENT.sub("<now>", _FRESH_ID.sub("<id>", line)) for line in lines]


def _output_of(step, variables):
    if step["language"] == "python":
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
            exec(step["code"], variables)
        return printed.getvalue()
    command = ["bash", "-e", "-o", "pipefail", "-c", step["code"]]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, step["code"] + done.stdout
    return done.stdout


def run_steps(page):
    """Runs the page's steps in the current folder, and returns the lines that each step printed."""
    variables = {}
    outputs = (_output_of(step, variables) for step in _STEP.finditer(page))
    return [[line.rstrip() for line in output.rstrip().splitlines()] for output in outputs]


def _agree(shown, printed):
    pattern = "".join(r"(?:.*\n)*?" if line == _GAP else re.escape(line) + "\n" for line in _masked(shown))
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in _masked(printed)))


def _corrected(shown, printed):
    """Returns the lines that the page should show. The gaps stay, and so do the times of the lines that agree."""
    if _agree(shown, printed):
        return shown
    lines = []
    matcher = SequenceMatcher(None, _masked(shown), _masked(printed), autojunk=False)
    for change, start, end, printed_start, printed_end in matcher.get_opcodes():
        old, new = shown[start:end], printed[printed_start:printed_end]
        if change == "equal":
            lines += old
        elif _GAP in old:
            # A changed line beside a gap gives way to the most similar printed line, so that the gap does not hide it.
            for line in old:
                lines += [_GAP] if line == _GAP else get_close_matches(line, new, n=1, cutoff=0)
        else:
            lines += new
    return lines if _agree(lines, printed) else printed


def with_outputs(page, outputs):
    """Returns the page with these outputs. It is the same text if every step's output agrees with the page."""
    remaining = iter(outputs)

    def rewritten(step):
        lines = _corrected((step["shown"] or "").splitlines(), next(remaining))
        output = "\n".join(["", "```text", *lines, "```", ""]) if lines else ""
        return f"```{step['language']}\n{step['code']}```\n{output}"

    return _STEP.sub(rewritten, page)
