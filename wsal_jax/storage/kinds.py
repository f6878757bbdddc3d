"""Format version 2: every kind of record, with its fields.

A kind's name and fields never change. A new field goes under `added`.
"""

from typing import Any

from wsal_jax.storage import data, estimators
from wsal_jax.storage.schema import Schema

_POSTERIOR = (
    "coef factor center level level_variance noise_variance prior_variance ratio dof "
    "log_evidence summary prior is_partial"
)
_CLOSE_CALLS = "power exploration half_life n_close n_uniform n_far"


def _write_plan(plan: Any) -> dict[str, Any]:
    """A plan holds a schedule in a `jax.tree_util.Partial`."""
    rate = plan.learning_rate
    return {"learning_rate": getattr(rate, "func", rate), "options": dict(plan.options)}


SETTINGS = {
    "plan": Schema(
        ".end_models:Plan",
        "optimizer learning_rate options weight_decay epochs batch_size patience min_delta",
        _write_plan,
    ),
    "auto": Schema(
        ".label_models:Auto",
        "tol max_steps unipolar_accuracy multipolar_accuracy vote_balance source_balance "
        "prior_power balance_rows correlation shared_correlation noise anchor_misfit "
        "copy_agreement gold_weight_scale gold_bias_scale accuracy_doubt",
    ),
    "majority": Schema(".label_models:Majority", "tol max_steps"),
    "one_coin": Schema(".label_models:OneCoin", "tol max_steps smoothing"),
    "dawid_skene": Schema(".label_models:DawidSkene", "tol max_steps smoothing silence"),
    "triplet": Schema(".label_models:Triplet", "tol max_steps default_skill most_skill"),
    "descriptions": Schema(".label_models:Descriptions", "sharpness anchor agreement steps"),
    "linear": Schema(".blr:Linear"),
    "polynomial": Schema(".blr:Polynomial", "degree"),
    "kernel": Schema(
        ".blr:Kernel",
        "kind length_scale trend n_fourier steps max_landmarks max_tuning_rows seed hyperprior "
        "rate optimism",
    ),
    "hyperprior": Schema(".blr:Hyperprior", "inverse_length relevance curve trend noise_share"),
    "prior": Schema(".blr:Prior", "mean cov noise unit intercept standardize"),
    "robust": Schema(
        ".blr:Robust",
        "threshold suspicion min_error max_growth caution max_share min_rows exact_steps "
        "max_passes",
    ),
    "classifier_settings": Schema(
        ".joint:Classifier",
        "n_classes label_model class_prior basis scaling scales ridge held_out_share overruling "
        "derived_accuracy tol n_landmarks n_directions decision threshold lift n_spare dtype",
    ),
    "scales": Schema(".joint:Scales", "features votes intercept trust"),
    "regressor_settings": Schema(
        ".joint:Regressor",
        "basis prior goal robust fence acquisition log_odds_for_votes max_voted_rows "
        "max_quantile_rows",
    ),
    "acquisition": Schema(
        ".joint:Acquisition",
        "ratio ratio_with_votes stretch n_fourier candidates max_answers dtype by_rank",
    ),
    "random": Schema(".active:Random"),
    "margin": Schema(".active:Margin"),
    "entropy": Schema(".active:Entropy"),
    "close_calls": Schema(".active:CloseCalls", _CLOSE_CALLS),
    "information": Schema(".active:Information", _CLOSE_CALLS),
    "screen": Schema(".storage.screen:Screen", "screen"),
    "lcmd": Schema(".active:LCMD", "exact"),
    "max_variance": Schema(".active:MaxVariance"),
    "variance_reduction": Schema(".active:VarianceReduction", "targets"),
    "by_score": Schema(".active:ByScore", "score"),
    "expected_improvement": Schema(".active:ExpectedImprovement"),
    "upper_confidence_bound": Schema(".active:UpperConfidenceBound", "deviations"),
}

FITTED = {
    "status": Schema("._core:Status", "converged diverged steps"),
    "label_fit": Schema(
        ".label_models:Fit", "tables accuracy doubt inflation weight status counts setup"
    ),
    "label_tables": Schema(".label_models:Tables", "log_prior silence evidence base is_tally"),
    "label_counts": Schema(".label_models:Counts", "classes votes joint soft squares"),
    "label_setup": Schema(
        ".label_models:Setup",
        "class_prior trust group share constant unipolar prior_refuted",
    ),
    "vote_rows": Schema(".labeling.vote_rows:VoteRows", "votes weights gold"),
    "vote_patterns": Schema(
        ".labeling.patterns:PatternCounts",
        "rows threshold n_rows n_weighted total_weight abstaining",
    ),
    "layer": Schema(".end_models:Layer", "weights bias"),
    "network": Schema(".estimators.students:TrainedNetwork", "params apply history"),
    "column_scaling": Schema(".joint.scaling:ColumnScaling", "center factor limit is_sparse"),
    "column_map": Schema(".joint.columns:ColumnMap", "scaling kernel votes_train_kernel dtype"),
    "classifier_fit": Schema(".joint:FittedClassifier", "columns layer offsets status"),
    "numeric_sources": Schema(
        ".joint:NumericSources", "bias scale noise share mean variance status"
    ),
    "regression_fit": Schema(".blr:Model", "feature_map posterior outliers status separate"),
    "posterior": Schema(".blr:Posterior", _POSTERIOR),
    "summary": Schema(".blr:Summary", "count mean factor n_features output_shape"),
    "moments": Schema(".blr:Moments", "count mean squares"),
    "scaling": Schema(".blr:Scaling", "center scale groups variance"),
    "identity": Schema(".blr:Identity"),
    "standardized": Schema(".blr.bases:Standardized", "scaling"),
    "monomials": Schema(".blr.polynomial:Monomials", "scaling n_inputs degree constant"),
    "covariance": Schema(
        ".blr.covariance:Covariance", "center length_scale amplitude slope kind n_tuned status"
    ),
    "nystrom": Schema(".blr.kernels:Nystrom", "covariance landmarks whitener n_residual"),
    "fourier": Schema(".blr.kernels:Fourier", "covariance frequencies"),
    "regression_input": Schema(
        ".estimators.regression_batches:Reader", "featurizer function output_shape n_padded"
    ),
    "regression_rows": Schema("._host.summaries:Rows", "features targets weights"),
    "regression_part": Schema(
        "._host.streaming_fit:Part", "feature_map summary moments max_residual"
    ),
    "regression_stream": Schema(
        "._host.streaming_fit:StreamingFit",
        "basis prior output_shape robust groups categorical kept parts",
    ),
    "event": Schema(".labeling.record:Event", "action positions labels n_labels"),
    "audit_sample": Schema(".estimators.audit:AuditSample", "strata positions"),
}

KINDS = estimators.KINDS | data.KINDS | SETTINGS | FITTED
