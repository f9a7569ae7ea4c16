"""Adding a given number of rounds to a default model, as its members would have grown them."""

import math
from dataclasses import replace

from quickset.training.auto.blend import Member
from quickset.training.auto.recipes import budget_for
from quickset.training.auto.sharing import shares_trees
from quickset.training.auto.trials import member_seed
from quickset.training.booster import Plan
from quickset.training.defaults import CHOSEN
from quickset.training.derived.finder import FeatureFinder
from quickset.training.parameters import AUTO, PARAMETERS
from quickset.training.session import Session


def continued_members(session: Session, whole: Plan, finder: FeatureFinder) -> list[Member]:
    """Any setting that the user gives now holds for every member."""
    described = whole.start.chosen["members"]
    budget = budget_for(session.objective, session.data.total_train, PARAMETERS["effort"].high)
    recipes = {recipe.name: recipe for recipe in budget.recipes}
    total = math.fsum(each["weight"] for each in described)
    members = []
    for number, each in enumerate(described):
        kept = {k: each[k] for k in CHOSEN if k in each and getattr(session.settings, k) == AUTO}
        plan = replace(
            whole,
            settings=replace(whole.settings, random_state=member_seed(session, number), **kept),
            regularization=recipes.get(each["shape"], budget.recipes[0]).regularization,
            shared_trees=shares_trees(session),
        )
        plan = finder.with_basics(plan)
        if each.get("joint_features"):
            plan = finder.with_inherited(plan)
        members.append(Member(plan, each["rounds"], each["weight"] / total))
    return members
