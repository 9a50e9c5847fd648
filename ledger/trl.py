"""A dataset and a reward function for TRL's GRPOTrainer. They need the extra `trl`."""

from collections.abc import Callable, Sequence
from typing import Any

from ledger.agents import prompts
from ledger.agents.replies import reply_in
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.runner.training import Training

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


def reward_function(training: Training, *, parse: Callable[[str], Any] = reply_in) -> Callable[..., list[float]]:
    """`parse` turns a completion into a prediction. Where it raises ValueError, the reward is the worst."""
    return _RewardFunction(training, parse)


class _RewardFunction:
    """An object and not a closure, so that it can be pickled."""

    def __init__(self, training: Training, parse: Callable[[str], Any]) -> None:
        self.__name__ = "ledger_reward"  # TRL logs its rewards under this name
        self._training = training
        self._parse = parse

    def __call__(self, *, completions: Sequence[Any], case_id: Sequence[str], **_: Any) -> list[float]:
        return self._training.reward(case_id, [self._prediction(completion) for completion in completions])

    def _prediction(self, completion: Any) -> Any:
        try:
            return self._parse(completion if isinstance(completion, str) else completion[-1].get("content") or "")
        except ValueError:
            return None
