"""Fill the HTML templates, and pack a page's script and data into it, since it can load no file.

The templates escape every value, so users' text stays text.
"""

import base64
import gzip
import hashlib
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from typing import Any

import msgspec
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from featmatch.model import wording
from featmatch.model.evidence import EVIDENCE_LABELS
from featmatch.views.charts import Chart

_LONGEST_TEXT = 2000
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|function) (\w+))", re.MULTILINE)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def render_page(name: str, *, packed: str, **values: Any) -> str:
    """The page `<name>.html`, which runs `<name>.js` on the data that `pack` gave."""
    script = _joined_script(name)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render(f"{name}.html", packed=packed, script=Markup(script), digest=digest, **values)


def pack(content: dict[str, Any]) -> str:
    """The content as gzipped JSON in base64, for tables.js. A table becomes a list per column."""
    plain = {
        name: _columns(value) if isinstance(value, pd.DataFrame) else value
        for name, value in content.items()
    }
    compressed = gzip.compress(msgspec.json.encode(plain), compresslevel=3, mtime=0)
    return base64.b64encode(compressed).decode()


def _columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """The columns that hold anything. Long texts are cut, but not ids, which decisions cite."""
    columns = {}
    for name, column in table.dropna(axis=1, how="all").items():
        is_text = column.dtype.kind not in "biuf"
        values = column.to_numpy(dtype=object, na_value=None).tolist()
        longest = max(map(len, filter(None, values)), default=0) if is_text else 0
        if name != "id" and longest > _LONGEST_TEXT:
            values = [text and wording.shortened(text, _LONGEST_TEXT) for text in values]
        columns[str(name)] = values
    return columns


@cache
def _joined_script(entry: str) -> str:
    """A script module and all that it imports. Each keeps its scope, and runs after its imports.

    The modules use only `import { a, b } from "./name.js";`, `export const` and `export function`.
    """
    sources: dict[str, str] = {}
    imports: dict[str, list[str]] = {}
    wanted = [entry]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = (files("featmatch.views") / "scripts" / f"{name}.js").read_text("utf-8")
            imports[name] = [used for _, used in _IMPORT.findall(sources[name])]
            wanted += imports[name]
    parts = ["const modules = {};"]
    for name in TopologicalSorter(imports).static_order():
        body = _EXPORT.sub("", _IMPORT.sub(r"const \1 = modules.\2;", sources[name]))
        exported = ", ".join(_EXPORT.findall(sources[name]))
        parts.append(
            f"modules.{name} = await (async () => {{\n{body}return {{ {exported} }};\n}})();"
        )
    return "\n\n".join(parts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("featmatch.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": lambda value, digits=0: f"{value:,.{digits}f}",
        "percent": lambda share, digits=0: f"{share:.{digits}%}",
        "brief": lambda text, width=_LONGEST_TEXT: wording.shortened(text, width),
        "counted": wording.counted,
        "joined": wording.joined,
        "odds": wording.odds_text,
    }
    environment.tests["drawable"] = lambda chart: isinstance(chart, Chart)
    environment.globals |= {"EVIDENCE": EVIDENCE_LABELS, "VERDICTS": wording.VERDICT_LABELS}
    return environment
