"""From a ledger, and what an auditor trusts, to what is proved. Start at `verifier.py`.

With `kernel` and `scoring`, this is the trusted code: all the code of ours on which a pass rests. It has no heuristics.
Its caller passes those in, and they can only add to what it finds.

    verifier.py       the steps of a verification
    policy.py         what the auditor trusts and demands
    trust.py          reading the keys and files that a policy names
    anchors.py        checkpoints, witnesses and time stamps
    subject.py        the run under judgement, and its rivals
    analysis.py       what was registered for that run, and what was chosen afterwards
    contest.py        an entry's rank, which it has in place of rivals
    claims.py         when each claim is proved
    reproduction.py   the results of running agents again
    questions.py      the three questions about a score. It also uses `hindsight.py` and `counting.py`
    result.py         the verdict, and its level. `facts.py` has what it says beside the answers
    gate.py           the release gate. It also uses `gate_cases.py`, `strata.py` and `agent_file.py`
    not_worse.py      the gate's comparison with an old run. It also uses `evidence.py`
    attestation.py    building a statement of a score, and confirming one
    pooling.py        scoring a run on several splits as one
    names.py          looking up cases, runs and splits by name, and naming a run's agent

Beside the trusted code, it imports only `settings/model.py`, which validates a `Policy`. `ledger verify` also loads:

    checks/           the heuristics. You rely on them for `--strict`, and for the reasons `outcome-shown`,
                      `bundle-names-cases` and `custody-overridden`. Every figure comes from the trusted code alone
    views/verify.py   calls the verifier. `verdict.py`, `sentence.py` and `labels.py` beside it word the result
    store/reading.py  opens the file read-only. If a killed writer left a journal, it rolls back a temporary copy
    store/executor.py runs the kernel's own checks in a second process, for a large ledger

With `--scorer`, `--ask-witness`, `--remember` or `--reproduce`, `study/verify.py` does what the trusted code may not:
it loads a pinned function, asks the witness, writes the checkpoint, or has `sandbox/reproduction.py` run the agents.

The trusted code relies on Python, SQLite, `cryptography`, `pydantic` and `orjson`. It uses SciPy for intervals, and
`rfc3161-client` for time stamps.
"""
