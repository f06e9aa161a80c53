"""Fills in the `@name@` blanks of the files in `configs`."""

import re
import tomllib
from pathlib import Path

from . import site
from .scenarios import Scenario

_CONFIGS = Path(__file__).parent / "configs"
_SITE = {
    "loopback": site.LOOPBACK,
    "host": site.HOST,
    "service": site.SERVICE,
    "prefix": site.PREFIX,
    "cipher": site.CIPHER,
    "key_exchange": site.KEY_EXCHANGE,
}


def render(name: str, folder: Path, **values: object) -> Path:
    """Writes the template called `name` into `folder`, and returns its path."""
    (folder / name).write_text(fill(name, **values), encoding="utf-8")
    return folder / name


def fill(name: str, /, **values: object) -> str:
    blanks = _SITE | values
    template = (_CONFIGS / name).read_text(encoding="utf-8")
    return re.sub(r"@(\w+)@", lambda blank: str(blanks[blank[1]]), template)


def tuning(peer: str, scenario: Scenario) -> dict[str, object]:
    """The values that `tuning.toml` gives to a peer's blanks in a scenario."""
    with (_CONFIGS / "tuning.toml").open("rb") as file:
        tables = tomllib.load(file)[peer]
    return {
        **tables["default"],
        **tables.get(scenario.group, {}),
        **tables.get(scenario.name, {}),
    }
