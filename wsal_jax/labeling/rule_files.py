"""Keyword and regex rules as plain records, and as a TOML file that people edit."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wsal_jax._host.atomic import replacing
from wsal_jax.labeling.factors import plain
from wsal_jax.labeling.functions import (
    Keywords,
    LabelingFunction,
    Regex,
    as_rules,
    keyword_rule,
    regex_rule,
)

MOST_BYTES = 1 << 22

_TYPES: dict[str, tuple[Any, str]] = {
    "label": (str | int | float, "a class"),
    "keywords": (str | list, "a list of words"),
    "regex": (str, "a string"),
    "name": (str, "a string"),
    "column": (str | int, "a column's name"),
    "whole_words": (bool, "true or false"),
    "ignore_case": (bool, "true or false"),
}
_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
_EXAMPLE = """A rule is a table such as
  [[rule]]
  label = "spam"
  keywords = ["subscribe", "check out"]    # or: regex = 'https?://\\S+', in single quotes"""


def read_rules(path: str | os.PathLike[str]) -> list[LabelingFunction]:
    """The rules of a TOML file.

    Each is a `[[rule]]` table with a `label`, and `keywords` or a `regex`. It may also have the
    other arguments of `keyword_rule` or `regex_rule`.
    """
    with Path(path).open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ValueError(f"{path} is larger than {MOST_BYTES >> 20} MB, the limit on a rules file.")
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}. {_EXAMPLE}") from None
    if list(tables) != ["rule"] or not isinstance(tables["rule"], list) or not tables["rule"]:
        raise ValueError(f"{path} must hold one [[rule]] or more, and nothing else. {_EXAMPLE}")
    rules: dict[str, LabelingFunction] = {}
    for number, record in enumerate(tables["rule"], 1):
        try:
            rule = rule_from_record(record)
            if rules.setdefault(rule.name, rule) is not rule:
                raise ValueError(f"an earlier rule is also called {rule.name!r}. Give it a name.")
        except ValueError as error:
            raise ValueError(f"{path}, rule {number}: {error}") from None
    return list(rules.values())


def write_rules(rules: Iterable[Any], path: str | os.PathLike[str]) -> None:
    """Write keyword and regex rules, suggestions among them, as a file for `read_rules`."""
    tables = []
    for rule in as_rules(rules):
        if (record := rule_record(rule)) is None:
            raise ValueError(
                f"rule {rule.name!r} is a Python function, and a file holds no code. "
                "Write only rules from keyword_rule, regex_rule and suggest_rules."
            )
        rule_from_record(record)  # what could not be read back is refused now
        tables.append("".join(f"{key} = {_toml(value)}\n" for key, value in record.items()))
    with replacing(path) as draft:
        draft.write_text("\n".join(f"[[rule]]\n{table}" for table in tables), encoding="utf-8")


def rule_record(rule: LabelingFunction) -> dict[str, Any] | None:
    """A keyword or regex rule as a dict of plain values. None for a rule that is code."""
    find, record = rule.function, {"name": rule.name, "label": plain(rule.label)}
    if isinstance(find, Keywords):
        record["keywords"] = list(find.keywords)
        record |= {key: False for key in ("whole_words", "ignore_case") if not getattr(find, key)}
    elif isinstance(find, Regex):
        added = find.pattern.flags & ~_own_flags(find.pattern.pattern)
        letters = "".join(letter for flag, letter in _FLAGS.items() if added & flag)
        record["regex"] = f"(?{letters})" * bool(letters) + find.pattern.pattern
    else:
        return None
    return record if find.column is None else record | {"column": find.column}


def rule_from_record(record: Any) -> LabelingFunction:
    """The inverse of `rule_record`."""
    if not isinstance(record, Mapping):
        raise ValueError(f"found {record!r:.40}. {_EXAMPLE}")
    for key, value in record.items():
        if key not in _TYPES or (key == "whole_words" and "regex" in record):
            raise ValueError(f"{key!r} is no setting of this rule. Rules have {', '.join(_TYPES)}.")
        if not isinstance(value, _TYPES[key][0]):
            raise ValueError(f"{key} must be {_TYPES[key][1]}, not {value!r:.40}.")
    if "label" not in record or ("keywords" in record) == ("regex" in record):
        raise ValueError(f"it needs a label, and either keywords or a regex. {_EXAMPLE}")
    options = dict(record)
    if "keywords" in options:
        return keyword_rule(**options)
    if not (pattern := options.pop("regex")) or "\b" in pattern:
        raise ValueError(
            "its regex is empty, or holds a backspace, as \\b is between double quotes. "
            "Put a pattern between single quotes."
        )
    return regex_rule(pattern, **options)


def _own_flags(pattern: str) -> int:
    """Those that the pattern sets itself, as (?i) does."""
    start = re.match(r"(\(\?[aimsx]+\))*", pattern)
    return re.compile(start[0] if start else "").flags


def _toml(value: Any) -> str:
    """A JSON value is also TOML, but a pattern reads better between single quotes."""
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
