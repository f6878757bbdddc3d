"""The classes that a version-1 file may name.

Each has the kind that takes its fields as they are, if there is one, and then those fields. An
estimator has a second list, of the fields that a fit adds.
"""

CLASSES: dict[str, tuple[str, ...]] = {
    "_core.Plan": (
        "plan",
        "optimizer learning_rate options weight_decay epochs batch_size patience min_delta",
    ),
    "_core.Status": ("status", "converged diverged steps"),
    "_host.ColumnScaling": ("", "centre factor limit sparse"),
    "active.LCMD": ("lcmd", "exact"),
    "active.Random": ("random", ""),
    "active.ByScore": ("by_score", "score"),
    "active.MaxVariance": ("max_variance", ""),
    "active.VarianceReduction": ("variance_reduction", "targets"),
    "blr.Identity": ("identity", ""),
    "blr.Linear": ("linear", ""),
    "blr.Standardized": ("standardized", "scaling"),
    "blr.Covariance": ("covariance", "center length_scale amplitude slope kind n_tuned"),
    "blr.Fourier": ("fourier", "covariance frequencies"),
    "blr.Kernel": ("kernel", "kind length_scale trend n_fourier steps"),
    "blr.Nystrom": ("nystrom", "covariance landmarks whitener"),
    "blr.Model": ("", "feature_map posterior"),
    "blr.Monomials": ("monomials", "scaling n_inputs degree"),
    "blr.Polynomial": ("polynomial", "degree"),
    "blr.Posterior": (
        "posterior",
        "coef factor center level level_variance noise_variance prior_variance ratio dof "
        "log_evidence summary prior",
    ),
    "blr.Prior": ("prior", "mean cov noise unit intercept standardize"),
    "blr.Moments": ("moments", "count mean squares"),
    "blr.Scaling": ("scaling", "center scale"),
    "blr.Summary": ("summary", "count mean factor n_features output_shape"),
    "end_models.Layer": ("layer", "weights bias"),
    "estimators.ClassificationEngine": (
        "",
        "features strategy seed columns settings votes given_classes classes_are_fixed positions "
        "codes classes supervision prior",
    ),
    "estimators.Classifier": ("", "classes posterior offsets"),
    "estimators.Columns": ("", "function scaling kernel teaches_kernel"),
    "estimators.Digest": ("vote_patterns", "rows threshold n_rows n_weighted total_weight"),
    "estimators.LabelModel": (
        "",
        "method classes abstain class_prior trust groups random_state",
        "fit_ _method _digest _saw_all coding_ classes_ sources_ class_prior_ accuracy_",
    ),
    "estimators.VoteRows": ("vote_rows", "votes weights gold"),
    "estimators.ActiveLearner": (
        "",
        "_names n_rows n_features_in_ task random_state _engine history _status _n_asks _labels "
        "_positions _is_stale",
    ),
    "estimators.Event": ("event", "action positions labels n_labels"),
    "estimators.NumericVotes": ("", "names values sources teacher guess_scaling"),
    "estimators.LabelledRows": ("regression_rows", "features targets weights"),
    "estimators.RegressionEngine": (
        "",
        "_basis _function _pool _prior _picker _scaling _votes _positions _labels _latest",
    ),
    "estimators.Picker": ("", "pool strategy has_fixed_features tuning plan _expanded"),
    "estimators.Plan": ("", "picks request"),
    "estimators.Request": ("", "n available labelled pending"),
    "estimators.Tuning": ("", "model positions labels"),
    "estimators.Tally": ("", "basis prior output_shape n_rows kept moments feature_map summary"),
    "estimators.BayesianRegressor": (
        "",
        "basis degree fit_intercept prior_mean prior_cov noise",
        "model_ _tally _like noise_ log_evidence_ n_features_in_ _function",
    ),
    "estimators.TrainedEstimator": ("", "estimator n_classes"),
    "estimators.TrainedNetwork": ("network", "params apply history"),
    "estimators.Supervision": ("", "votes label_model"),
    "estimators.WeakClassifier": (
        "",
        "model label_model threshold basis plan classes abstain random_state",
        "classifier_ columns_ student_ names_ classes_ label_model_ n_features_in_",
    ),
    "joint.Strategy": ("", "screen score"),
    "joint.NumericSources": ("numeric_sources", "bias scale noise share mean variance status"),
    "joint.WeakPosterior": ("", "layer trust pull status"),
    "joint.WeakPrior": ("", "mean centre unit directions worth status"),
    "label_models.Auto": (
        "",
        "tol max_steps chooser_accuracy rule_accuracy vote_balance source_balance prior_power "
        "caution correlation smoothing",
    ),
    "label_models.DawidSkene": ("dawid_skene", "tol max_steps smoothing silence"),
    "label_models.Majority": ("majority", "tol max_steps"),
    "label_models.OneCoin": ("one_coin", "tol max_steps smoothing"),
    "label_models.Fit": ("", "tables accuracy doubt weight status counts setup"),
    "label_models.Counts": ("label_counts", "classes votes joint soft squares"),
    "label_models.Setup": ("", "class_prior trust group share findings prior_refuted"),
    "label_models.Survey": ("", "independent is_rule checked sharpness crowding"),
    "label_models.Tables": ("label_tables", "log_prior silence evidence base is_tally"),
    "label_models.Triplet": ("triplet", "tol max_steps default_skill most_skill"),
    "labeling.Entries": ("entries", "rows sources labels mass"),
    "labeling.Votes": ("votes", "classes sources named n_rows abstain codes entries row_ids"),
}
