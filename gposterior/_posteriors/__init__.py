"""The calls that weigh the nodes of one problem, and the results that they return.

Every call does the same three things. It reads the problem (`_models`), gets nodes that cover its
methods (`_nodes.adapt`), and plays the methods on those nodes (`_methods`). What it finds goes into
a frozen record. The public result is a thin class over that record, and its tables, checks, print
and plots are functions of the record. So a result that was loaded from a file works like a new one.

    call                result              where
    posterior           Posterior           this folder
    run, compare        Run, Comparison     runs/
    calibrate           Calibration         calibration/
    Learner             its Posterior       learner/

A file has the same name in each folder if it has the same job. For `posterior`:

    call                the public function
    build, notes        from a player that has finished to the record, and the remarks in it
    trace               the record of another program's draws, with no model
    record              `PosteriorData`, which all the other results hold too
    result              `Posterior`, whose methods hand the record to the modules below
    tables, printing    `summary`, the KL divergence, and what is printed
    plots/              the figures
    saving              what a file leaves out, and how `load` puts it back

The other modules each serve a few methods of `Posterior`:

    draws                   the variables as labelled columns, for every table and plot
    quantities              the functions and effects that `var_names` may hold
    errors                  Monte Carlo errors
    reliability, plateau    the checks behind the warnings
    predict/                `predict` and `log_predictive`
    fit/                    the `Fit` that the sandwich, `fragility` and the report work on
    risk                    `risk_bound`
    export, arviz           `to_arviz`
"""
