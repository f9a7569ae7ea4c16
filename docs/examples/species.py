"""Presence and absence, after Elith, Leathwick and Hastie (2008): python species.py SITES"""

import sys

import pandas as pd

import quickset

sites = pd.read_parquet(sys.argv[1])
surveyed, independent = sites[:1000], sites[1000:]

run = quickset.train(
    surveyed,
    response="target",
    max_leaves=6,  # a tree complexity of five splits
    learning_rate=0.005,
    subsample=0.5,
    min_samples_leaf=10,
    n_folds=10,  # the folds grow together, and stop on their pooled deviance
    n_estimators=10_000,
    early_stopping_rounds=200,
    output="species.qs",
)
run.report.save("species.html")
model = run.model

print(f"{model.n_estimators_} trees; out of fold, AUC {run.metrics['auc']:.3f}")
print(f"Deviance explained {run.metrics['deviance_explained']:.1%}")

influence = pd.Series(100 * model.feature_importances_, model.feature_names_in_)
print("Relative influence", influence.nlargest(5).round(1).to_string(), sep="\n")

pair = model.interaction_strength(surveyed).pairs[0]
print(f"Strongest interaction: {' with '.join(pair)}")
quickset.plot(model.partial_dependence(surveyed, pair), model).write_html("interaction.html")

# A map holds the survey method fixed.
presence = model.predict_proba(independent.assign(Method="electric"))[:, 1]
print(f"Independent sites: {presence.mean():.1%} expected by electric fishing")
print(f"AUC there {quickset.evaluate(model, independent).metrics['auc']:.3f}")
