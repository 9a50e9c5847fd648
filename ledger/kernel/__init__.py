"""Is this a valid history? Start at `replay.replay`, which answers that for a ledger file.

The kernel is trusted code. It imports nothing else of ours but the core of `scoring` (kinds, metrics, cells, scores and
baselines). It writes no file, starts no process and holds no private key. Its messages about rules state facts, and
leave advice to others.

Terms
-----

A *ledger* is a log of *events* in one SQLite file. Each event is stored as an *entry* of JSON. Large values are stored
apart as *blobs*, which events name by hash. Each write ends with a *commit*: a signature over all the events so far.
An event's *actor* is the key that wrote it. Event 0 fixes the *plan*, which says how runs are scored, and two keys: the
*creator*, who can grant other keys the right to record runs, and the *custodian*, who alone records outcomes.

A *case* is a question as it stood on a given day, its *cutoff*. It *resolves* on a later day, with an *outcome*. The
outcome is *sealed* (recorded encrypted, with a commitment to it) and later *revealed*. A case can be *voided*, which
takes it out of the scores but not out of the record.

Each case is in one *split*, whose *role* is training, development or *held out*. It is also in one *group*, with the
cases that would give its outcome away. Once an outcome of a group is revealed, the whole group is *given away*.

A *run* asks one agent about the cases of the splits that it covers. The agent is given a *brief*: the question, and
saved *evidence* from up to the end of the cutoff day. A run *pins* its agent by recording a name and hashes. It may
declare itself *blind*, which means that it predicts nothing that has been given away. A *fork* is a new ledger that
inherits another's cases, which count as given away. (A few messages also say "event" for what a case asks about.)

What a replay establishes
-------------------------

A history is valid if all of these hold. A replay reports each violation as a `Finding`, with a code from `codes.py`.

The log is intact, whatever its events mean:

 1. The file is three plain tables, so every reader sees the same rows.              log/schema.py, log/reader.py
 2. Events are numbered without gaps, are strict JSON, and form a hash chain.        log/integrity.py, jsontext.py
 3. Every event is under a commit that its own actor signed.                         log/integrity.py, log/merkle.py
 4. Every blob that an event names has its hash, or is marked as withheld.           log/integrity.py

Each event is allowed, given the `State` (state.py) that the events before it have built:

 5. It has a known type, and only the fields of the format in force at its place.    events.py, decoding.py, formats.py
 6. The ledger is created once, its plan never changes, and its format only rises.
    An anchor covers only events before itself.                                      rules/lifecycle.py
 7. Its actor has the right to write that type of event.                             rules/keys.py, identity.py
 8. A case is declared once, before its split has a run or a reveal.
    A group stays in splits of one role.                                             rules/cases.py
 9. A reveal opens what was sealed, and waits until the blind runs have closed.      rules/outcomes.py, commitments.py
10. Evidence is as of its case's cutoff, and is never replaced.                      rules/evidence.py
11. A run keeps its agent. Unless it is training, it predicts a case once and accounts
    for every case. A blind run predicts nothing that has been given away.           rules/runs.py
    A primary run or analysis is chosen before its outcomes are known.               rules/primary.py
12. Recorded scores and rewards equal those that are recomputed from the events.     rules/scores.py

And, of the whole:

13. Points 1 to 4 and points 5 to 12 were checked on the very same entries.          replay.py
14. A baseline's predictions equal those that are recomputed from the events.        rules/baselines.py

A writer puts each new event through the same `rules.apply`, so each of the rules 5 to 12 exists once.

What it does not establish
--------------------------

- That this is the only history, or whose keys these are. Whoever holds the keys can write another valid history, and
  anyone can cut one short at a commit. `verdict` holds a ledger against the auditor's keys and checkpoints, and
  against receipts from outside. The formats of those are in log/notes.py and log/timestamps.py.
- That an event's time, an outcome or a document's date is true, or that an agent knew nothing beyond its brief.
- The values of a custom metric or reward, unless the caller supplies the function that the ledger pins.
- That a score deserves belief. A late void or a correction is valid. The state records it, and `verdict` judges it.

The other modules define what the above share: fields.py (the types of events' fields), tags.py (the tags that every
case has), bundles.py (a stored agent), errors.py and text.py.
"""
