"""Opt-in, against TRL's own trainer: pytest -m peer"""

import json
import pickle
from itertools import cycle
from pathlib import Path

import pytest

from ledger import Policy
from studies import Study, case

pytestmark = pytest.mark.peer
SETTINGS = {"max_steps": 3, "per_device_train_batch_size": 4, "num_generations": 4, "max_completion_length": 8}


def grpo_config(trl, settings):
    quiet = {"report_to": [], "save_strategy": "no", "logging_steps": 1}
    return trl.GRPOConfig("out", **settings, **quiet, scale_rewards="none", use_cpu=True, bf16=False)


def test_a_few_grpo_steps():
    trl = pytest.importorskip("trl")
    from ledger.trl import dataset, reward_function

    study = Study.init()
    study.declare([case(f"c{n}", outcome=n % 2, split="train" if n else "test") for n in range(9)])
    study.reveal(split="train")
    args = grpo_config(trl, SETTINGS)
    with study.train("grpo", config=SETTINGS) as training:
        assert dataset(training).column_names == ["prompt", "case_id"]
        # So small a model seldom writes JSON. Its text's length stands in, so that rewards differ.
        reward = reward_function(training, parse=lambda text: len(text) % 10 / 10)
        trainer = trl.GRPOTrainer(
            "HuggingFaceTB/SmolLM2-135M-Instruct", reward_funcs=reward, train_dataset=dataset(training), args=args
        )
        trainer.train()
    batches = [json.loads(study.blob(data["batch"])) for data in study.data("batch.rewarded")]
    logged = [step for step in trainer.state.log_history if "reward" in step]
    assert [step["reward"] for step in logged] == pytest.approx(
        [sum(batch["rewards"]) / 4 for batch in batches], abs=1e-5
    )
    assert (len(batches), any(step["grad_norm"] > 0 for step in logged), study.claim("scores")) == (3, True, "proved")


def policy_that_searches(trl, rows, tools):
    """Return a tiny model and its tokenizer. It is taught to search once, and then to give one of three answers."""
    import torch
    from transformers import AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

    base = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    base.chat_template = (Path(trl.__file__).parent / "chat_templates/qwen3.jinja").read_text()
    conversations = []
    for row, query, answer in zip(cycle(rows), cycle(["happen", "soon"]), ["0.2", "0.5", "0.8"] * 2):
        call = {"type": "function", "function": {"name": "search", "arguments": {"query": query}}}
        turns = [{"role": "assistant", "content": "", "tool_calls": [call]}]
        turns += [{"role": "tool", "name": "search", "content": tools[0](query=query)}]
        conversations.append([*row["prompt"], *turns, {"role": "assistant", "content": answer}])
    texts = base.apply_chat_template(conversations, tools=tools, tokenize=False)
    tokenizer = base.train_new_from_iterator(texts, 1000)
    tokenizer.chat_template = base.chat_template

    torch.manual_seed(0)
    size = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    model = Qwen3ForCausalLM(
        Qwen3Config(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **size, **heads)
    )
    batch = tokenizer(texts, return_tensors="pt", padding=True, padding_side="right")
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
    for _ in range(200):
        model(**batch, labels=batch["input_ids"].where(batch["attention_mask"] == 1, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model, tokenizer


def test_grpo_steps_with_the_environment(corpus):
    trl = pytest.importorskip("trl")
    from ledger.trl import dataset, environment, reward_function

    study = Study.init()
    study.declare([case(f"c{n}", outcome=n % 2, split="train") for n in range(3)])
    study.reveal(split="train")
    with study.train("lessons", source=corpus) as training:
        rows = dataset(training, prompt="{question}")
        teacher = environment(training)()
        teacher.reset(case_id="c0")
        model, tokenizer = policy_that_searches(trl, rows, [teacher.search])

    with study.train("grpo", source=corpus, max_searches=1) as training:
        trainer = trl.GRPOTrainer(
            model,
            processing_class=tokenizer,
            reward_funcs=reward_function(training),
            environment_factory=pickle.loads(pickle.dumps(environment(training))),
            train_dataset=rows,
            args=grpo_config(trl, SETTINGS | {"max_completion_length": 200}),
        )
        trainer.train()

    rollouts = list(study.rows("rewards"))
    queries = {row["seq"]: row["query"] for row in study.rows("evidence")}
    for rollout in rollouts:
        calls = [call for message in study.transcript(rollout)["transcript"] for call in message.get("tool_calls", [])]
        asked = [call["function"]["arguments"]["query"] for call in calls]
        assert [queries[seq] for seq in rollout["lookups"]] == asked[:1]
    assert len(rollouts) == 12
    assert len([each for each in rollouts if each["lookups"] and each["prediction"] is not None]) >= 9
    logged = [step for step in trainer.state.log_history if "reward" in step]
    means = [sum(each["reward"] for each in rollouts[at : at + 4]) / 4 for at in (0, 4, 8)]
    assert [step["reward"] for step in logged] == pytest.approx(means, abs=1e-5)
    assert any(step["grad_norm"] > 0 for step in logged)
    assert study.verify(Policy(require=["scores", "cutoff"])).ok
