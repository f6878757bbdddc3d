"""The format keeps up with the classes, and the manual with the format."""

import dataclasses
import inspect
from pathlib import Path

import pytest

from wsal_jax.storage import estimators, kinds
from wsal_jax.storage.version_1_fields import CLASSES

UNSAVED = {"label_setup": {"findings", "start"}}  # they serve a running fit only


@pytest.mark.parametrize("kind", kinds.SETTINGS | kinds.FITTED)
def test_a_schema_lists_the_fields_of_its_class(kind):
    schema = kinds.KINDS[kind]
    fields = getattr(schema.cls, "_fields", None) or [
        f.name for f in dataclasses.fields(schema.cls)
    ]
    assert set(schema.names) == set(fields) - UNSAVED.get(kind, set()), "see storage/kinds.py"


@pytest.mark.parametrize("kind", ["label_model", "weak_classifier", "bayesian_regressor", "audit"])
def test_a_schema_lists_every_setting(kind):
    schema = kinds.KINDS[kind]
    assert set(inspect.signature(schema.cls).parameters) <= set(schema.names)


def test_no_two_kinds_share_the_name_of_a_class():
    names = [schema.home.partition(":")[2] for schema in kinds.KINDS.values() if schema.home]
    assert len(set(names)) == len(names)


def test_version_1_records_that_pass_as_they_are_fit_their_kinds():
    for kind, fields, *_ in CLASSES.values():
        assert not kind or set(fields.split()) <= set(kinds.KINDS[kind].names), kind


def test_the_manual_lists_the_fields_of_each_estimator():
    page = (Path(__file__).parents[2] / "docs" / "saving.md").read_text()
    for kind, schema in estimators.KINDS.items():
        section = page.partition(f"#### `{kind}`")[2].partition("\n#")[0]
        assert [name for name in schema.names if f"`{name}`" not in section] == [], kind
