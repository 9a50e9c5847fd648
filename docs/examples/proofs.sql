-- The claims `order` and `accounting`, asked of the raw events with none of eval-ledger's code. Each query lists
-- violations, so an honest ledger gives no rows. Run: sqlite3 -readonly ledger.db < proofs.sql (3.38 or later).
--
-- Run `ledger verify` too. These queries check no hash or signature, and miss a case that joins another's group by
-- giving that group's default name (q-...). In old versions of SQLite, they miss a field whose name has JSON escapes.

-- Blind predictions that did not come before the first reveal in their group.
WITH e AS (SELECT seq, entry ->> 'type' AS type, entry -> 'data' AS data FROM events),
cases AS MATERIALIZED (
  SELECT data ->> 'case' AS id, data ->> 'split' AS split,
         coalesce(data ->> 'group', json_array(data ->> 'question', data ->> 'resolves')) AS case_group
  FROM e WHERE type = 'case.declared'),
access AS MATERIALIZED (
  SELECT case_group, min(seq) AS seq FROM e JOIN cases ON id = data ->> 'case'
  WHERE type = 'outcome.revealed' OR data ->> 'inherited' GROUP BY case_group),
blind AS MATERIALIZED (
  SELECT data ->> 'run' AS run, data ->> 'split' AS split FROM e
  WHERE type = 'run.started' AND data ->> 'mode' = 'blind')
SELECT blind.run, cases.id, e.seq AS predicted_seq, access.seq AS access_seq
FROM e JOIN cases ON id = data ->> 'case' JOIN access USING (case_group)
JOIN blind ON blind.run = data ->> 'run' AND blind.split = cases.split
WHERE type = 'prediction.committed' AND e.seq > access.seq;

-- Cases that a closed run does not account for.
WITH e AS MATERIALIZED (
  SELECT seq, entry ->> 'type' AS type, entry ->> '$.data.case' AS id, entry ->> '$.data.run' AS run,
         entry ->> '$.data.split' AS split, entry ->> '$.data.mode' AS mode
  FROM events)
SELECT closed.run, declared.id
FROM e AS closed
JOIN e AS declared ON declared.type = 'case.declared' AND declared.split = closed.split
LEFT JOIN e AS ended ON ended.id = declared.id AND ended.seq < closed.seq AND (ended.type = 'case.voided'
  OR ended.type IN ('prediction.committed', 'prediction.failed') AND ended.run = closed.run)
WHERE closed.type = 'run.closed' AND ended.seq IS NULL
  AND closed.run NOT IN (SELECT run FROM e WHERE mode = 'training');
