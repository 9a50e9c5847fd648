"""A task for Inspect AI, with a sample for each brief."""

import json

from inspect_ai import Task, task
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.solver import generate, system_message


def sample_of(brief):
    return Sample(id=brief["id"], input=json.dumps(brief))


@task
def forecast():
    ask = system_message("Forecast this question as of its cutoff. End with a line such as PROBABILITY: 0.25")
    return Task(dataset=json_dataset("briefs.jsonl", sample_of), solver=[ask, generate()])
