"""Writes the reference of commands and settings from the code. `make reference` runs this script.

Each of the two pages starts with an introduction that is written by hand. The script keeps the introduction, and
replaces everything from the first generated heading to the end of the page.
"""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import typer

from concelier_pipeline.cli.main import COMMANDS, build_app
from concelier_pipeline.settings import SETTING_OF_VARIABLE, Settings, TenantSettings

REFERENCE = Path(__file__).parent / "reference"

# These defaults depend on the machine, and the page must be the same on every machine.
DEFAULTS_IN_WORDS = {"workers": "`2`, or `1` on a machine with one core"}


def as_markdown(help_text: str) -> str:
    """Formats the options in a help text as code, and escapes the characters that Markdown would interpret."""
    pieces = re.split(r"(`[^`]*`)", help_text)
    for index in range(0, len(pieces), 2):
        escaped = re.sub(r"([<*\[])", r"\\\1", pieces[index])
        pieces[index] = re.sub(r"(?<![\w-])--[a-z][a-z-]*", r"`\g<0>`", escaped)
    return "".join(pieces)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def is_option(parameter: Any) -> bool:
    return parameter.param_type_name == "option"


def argument_name(argument: Any) -> str:
    name = argument.metavar or argument.name.upper() + "..." * (argument.nargs == -1)
    return name if argument.required or name.startswith("[") else f"[{name}]"


def option_name(option: Any) -> str:
    value = "" if option.is_flag else option.metavar or option.opts[0].lstrip("-").replace("-", "_").upper()
    return ", ".join(f"`{spelling} {value}`" if value else f"`{spelling}`" for spelling in option.opts)


def default_of(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    has_none = parameter.default is False or parameter.default in (None, "")
    return "" if has_none else f"`{parameter.default}`"


def parameter_row(parameter: Any) -> list[str]:
    if not parameter.help:
        raise ValueError(f"the parameter {parameter.name} has no help text")
    meaning = as_markdown(parameter.help)
    if choices := parameter.type_descriptor.choices:
        meaning += " The choices are " + ", ".join(f"`{choice}`" for choice in choices) + "."
    if is_option(parameter) and parameter.multiple and "May be repeated" not in meaning:
        meaning += " May be repeated."
    name = option_name(parameter) if is_option(parameter) else f"`{argument_name(parameter)}`"
    return [name, meaning, default_of(parameter)]


def command_section(name: str, command: Any, level: int) -> Iterator[str]:
    yield f"{'#' * level} {name}"
    yield as_markdown(inspect.cleandoc(command.help))
    if subcommands := getattr(command, "commands", None):
        for subname, subcommand in subcommands.items():
            yield from command_section(f"{name} {subname}", subcommand, level + 1)
        return
    arguments = [parameter for parameter in command.params if not is_option(parameter)]
    options = [parameter for parameter in command.params if is_option(parameter) and not parameter.hidden]
    usage = [name, *["[OPTIONS]"] * bool(options), *map(argument_name, arguments)]
    yield f"```text\n{' '.join(usage)}\n```"
    if arguments or options:
        yield table(["Argument or option", "Meaning", "Default"], map(parameter_row, arguments + options))


def command_blocks() -> Iterator[str]:
    commands = typer.main.get_command(build_app()).commands
    tasks = {task: [module.replace("_", "-") for module in modules] for task, modules in COMMANDS.items()}
    links = {task: ", ".join(f"[`{name}`](#concelier-{name})" for name in names) for task, names in tasks.items()}
    yield "## Commands by task"
    yield table(["Task", "Commands"], links.items())
    for task, names in tasks.items():
        yield f"## {task}"
        for name in names:
            yield from command_section(f"concelier {name}", commands[name], 3)


def setting_cells(field: msgspec.structs.FieldInfo) -> list[str]:
    """Returns the default and the meaning of a setting."""
    if field.default is None:
        default = "not set"
    elif field.default in ((), msgspec.NODEFAULT):
        default = "empty"
    else:
        default = DEFAULTS_IN_WORDS.get(field.name, f"`{json.dumps(field.default)}`")
    return [default, field.type.__metadata__[-1].description]


def setting_blocks() -> Iterator[str]:
    variables = {setting: f"`{variable}`" for variable, setting in SETTING_OF_VARIABLE.items()}
    # The home folder holds the settings file, so the file cannot set it.
    fields = [field for field in msgspec.structs.fields(Settings) if field.name != "home"]
    yield "## Settings of the installation"
    yield "These keys stand at the top of `concelier.toml`, before any table."
    rows = ([f"`{field.name}`", variables.get(field.name, ""), *setting_cells(field)] for field in fields)
    yield table(["Key", "Variable", "Default", "Meaning"], rows)
    yield "## Settings of a tenant"
    yield "These keys stand in the table `[tenants.NAME]`. They have no environment variables."
    rows = ([f"`{field.name}`", *setting_cells(field)] for field in msgspec.structs.fields(TenantSettings))
    yield table(["Key", "Default", "Meaning"], rows)


BLOCKS_OF_PAGE = {"commands.md": command_blocks, "settings.md": setting_blocks}


def current_text(page: Path) -> str:
    """Returns the page's introduction, followed by the reference that the code gives."""
    blocks = list(BLOCKS_OF_PAGE[page.name]())
    introduction = page.read_text().partition(f"\n{blocks[0]}\n")[0].rstrip()
    return "\n\n".join([introduction, *blocks]) + "\n"


if __name__ == "__main__":
    for name in BLOCKS_OF_PAGE:
        (REFERENCE / name).write_text(current_text(REFERENCE / name))
