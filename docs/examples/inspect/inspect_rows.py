"""Turns a log of Inspect AI into a row for each sample and epoch. A sample with an error gives no forecast."""

import json
import re
import sys
from collections import Counter

for sample in json.load(sys.stdin.buffer)["samples"]:
    completion = "" if sample.get("error") else sample["output"]["completion"]
    answers = re.findall(r"(?i)probability\**:(.*)", completion) or [completion]
    usage = Counter()
    for spent in sample["model_usage"].values():  # of every turn, where output.usage has only the last
        usage.update({name: figure for name, figure in spent.items() if figure is not None})
    if not all(spent.get("total_cost") for spent in sample["model_usage"].values()):
        del usage["total_cost"]
    if searches := re.findall(r'"(?:tool_type|function)": "web_(?:search|browser)', json.dumps(sample["messages"])):
        usage["num_search_queries"] = len(searches)
    row = {
        "id": sample["id"],
        "probability": answers[-1].replace("*", "").strip().rstrip("."),
        "model": sample["output"]["model"] if len(sample["model_usage"]) == 1 else None,
        "usage": usage,
        "transcript": sample["messages"],
    }
    print(json.dumps(row))
