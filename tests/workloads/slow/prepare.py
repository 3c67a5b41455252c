"""A script with no steps and no framework, such as one that prepares a data set."""

import plan as plans

plan = plans.parse()
plan.start(0)
for index in range(plan.options.steps):
    plan.at("step", index)
