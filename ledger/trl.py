"""A dataset, an environment and a reward function for TRL's GRPOTrainer. They need the extra `trl`."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from ledger.agents import prompts
from ledger.agents.briefs import look_up
from ledger.agents.replies import reply_in
from ledger.evidence.kinds import Lookup, LookupKind
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.runner.episodes import Episode
from ledger.runner.training import Training

__all__ = ["dataset", "environment", "reward_function"]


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


def environment(training: Training) -> Callable[[], Any]:
    """An `environment_factory`. Each rollout is an episode, whose tools are the run's lookups.

    The model's chat template must call tools. `AsyncGRPOTrainer` does not hand its environments to reward functions.
    With it, lookups and rewards are both recorded, but are not tied together, and there are no transcripts.
    """
    if not training.kinds:
        raise InputError("this training run has no source, so there would be no tool. Pass one to `train`.")
    return partial(_new_environment, training)


class _Environment:
    """TRL takes each public method but `reset` for a tool, and uses one object for rollout after rollout."""

    episode: Episode

    def __init__(self, training: Training) -> None:
        self._training = training

    def reset(self, *, case_id: str, **_: Any) -> None:
        self.episode = self._training.episode(case_id)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_environment, (self._training,)


def _new_environment(training: Training) -> _Environment:
    """TRL looks for the tools on the class, so each run has a class of its own."""
    with_tools = type("LedgerEnvironment", (_Environment,), {kind.name: _tool(kind) for kind in training.kinds})
    made: _Environment = with_tools(training)
    return made


def _tool(kind: LookupKind[Any]) -> Callable[..., str]:
    """Return a method with the signature and the docstring from which a chat template describes the tool."""
    form = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(kind.argument, form, annotation=str)]
    described = [f"{kind.argument}: {kind.argument_description}"]
    if kind.offers_a_choice:
        parameters.append(inspect.Parameter("source", form, default=kind.sources[0], annotation=Literal[kind.sources]))
        described.append(f"source: {kind.source_description}")

    def tool(self: _Environment, query: Any = None, source: str | None = None, **named: Any) -> str:
        """A list would be taken for content blocks, so the result is a string."""
        query = named.get(kind.argument, query or kind.default_query)  # the brief checks it
        return str(look_up(self.episode.brief, Lookup(kind, query, source)).as_text())

    tool.__name__ = kind.name
    tool.__doc__ = f"{kind.description}\n\nArgs:\n" + "".join(f"    {line}\n" for line in described)
    tool.__annotations__ = {each.name: each.annotation for each in parameters}
    tool.__signature__ = inspect.Signature([inspect.Parameter("self", form), *parameters])  # type: ignore[attr-defined]
    return tool


def reward_function(training: Training, *, parse: Callable[[str], Any] = reply_in) -> Callable[..., list[float]]:
    """`parse` turns a completion into a prediction. Where it raises ValueError, the reward is the worst."""
    return _RewardFunction(training, parse)


class _RewardFunction:
    """An object and not a closure, so that it can be pickled."""

    def __init__(self, training: Training, parse: Callable[[str], Any]) -> None:
        self.__name__ = "ledger_reward"  # TRL logs its rewards under this name
        self._training = training
        self._parse = parse

    def __call__(self, *, completions: Sequence[Any], case_id: Sequence[str], **others: Any) -> list[float]:
        predictions = [self._prediction(completion) for completion in completions]
        environments = others.get("environments")
        if not environments or not all(isinstance(each, _Environment) for each in environments):
            return self._training.reward(case_id, predictions)
        episodes = [each.episode for each in environments]
        if [episode.brief.id for episode in episodes] != [str(name) for name in case_id]:
            raise InputError("these environments were reset for other cases than `case_id` names.")
        transcripts = [prompt + completion for prompt, completion in zip(others["prompts"], completions, strict=True)]
        return self._training.reward(episodes, predictions, transcripts=transcripts)

    def _prediction(self, completion: Any) -> Any:
        text = completion if isinstance(completion, str) else _answer_in(completion)
        try:
            return None if text is None else self._parse(text)
        except ValueError:
            return None


def _answer_in(messages: Sequence[dict[str, Any]]) -> str | None:
    """Return what the policy said last. It has given no answer if it was cut off at a tool's call or its result."""
    if not messages or messages[-1].get("role", "assistant") != "assistant" or messages[-1].get("tool_calls"):
        return None
    content = messages[-1].get("content") or ""
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return str(content)
