"""A dataset and a reward function for TRL's GRPOTrainer. They need the extra `trl`."""

from collections.abc import Callable, Sequence
from typing import Any

from ledger.agents import prompts
from ledger.codes import Code
from ledger.errors import Unavailable
from ledger.running.training import Training

__all__ = ["dataset", "reward_function"]


def dataset(training: Training, *, prompt: str = prompts.DEFAULT, chat: bool = True) -> Any:
    """A `datasets.Dataset` with the columns `prompt` and `case_id`, and no outcome.

    `prompt` is a template as for `ledger run --prompt`. Without `chat`, each prompt is one plain text.
    """
    try:
        from datasets import Dataset
    except ImportError:
        raise Unavailable(Code.NO_SERVICE, 'this needs TRL. Install the extra: pip install ".[trl]"') from None
    rows = []
    for brief in training.briefs():
        messages = prompts.messages(prompt, brief)
        text = "\n\n".join(message["content"] for message in messages) + "\n\n"
        rows.append({"prompt": messages if chat else text, "case_id": brief.id})
    return Dataset.from_list(rows)


def reward_function(training: Training, *, parse: Callable[[str], Any] = prompts.json_in) -> Callable[..., list[float]]:
    """`parse` turns a completion into a prediction. Where it raises ValueError, the reward is the worst."""

    def prediction(completion: Any) -> Any:
        try:
            return parse(completion if isinstance(completion, str) else completion[-1].get("content") or "")
        except ValueError:
            return None

    def ledger_reward(*, completions: Sequence[Any], case_id: Sequence[str], **_: Any) -> list[float]:
        return training.reward(case_id, [prediction(completion) for completion in completions])

    return ledger_reward
