"""Write, apply and summarise labeling functions, and read votes in any coding."""

from wsal_jax.labeling.applier import apply
from wsal_jax.labeling.coding import encode_labels
from wsal_jax.labeling.entries import Entries
from wsal_jax.labeling.functions import (
    LabelingFunction,
    keyword_rule,
    labeling_function,
    regex_rule,
)
from wsal_jax.labeling.inputs import as_votes, encode_gold, join_votes
from wsal_jax.labeling.rule_files import read_rules, write_rules
from wsal_jax.labeling.summary import Summary, summarize
from wsal_jax.labeling.votes import Votes

__all__ = [
    "Entries",
    "LabelingFunction",
    "Summary",
    "Votes",
    "apply",
    "as_votes",
    "encode_gold",
    "encode_labels",
    "join_votes",
    "keyword_rule",
    "labeling_function",
    "read_rules",
    "regex_rule",
    "summarize",
    "write_rules",
]
