"""Opt-in, against TRL's own trainer: pytest -m peer"""

import json

import pytest

from studies import Study, case

pytestmark = pytest.mark.peer


def test_a_few_grpo_steps():
    trl = pytest.importorskip("trl")
    from ledger.trl import dataset, reward_function

    study = Study.init()
    study.declare([case(f"c{n}", outcome=n % 2, split="train" if n else "test") for n in range(9)])
    study.reveal(split="train")
    settings = {"max_steps": 3, "per_device_train_batch_size": 4, "num_generations": 4, "max_completion_length": 8}
    args = trl.GRPOConfig(
        "out",
        **settings,
        scale_rewards="none",
        use_cpu=True,
        bf16=False,
        report_to=[],
        save_strategy="no",
        logging_steps=1,
    )
    with study.train("grpo", config=settings) as training:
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
