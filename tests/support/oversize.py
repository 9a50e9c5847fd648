"""Small files and ledgers that stand for large ones. Tests check what is made of them, and the benchmark how soon."""

import gzip
import json
import random
import zipfile
from pathlib import Path
from unittest.mock import patch

from openpyxl import Workbook

from ledger import Ledger
from ledger.providers.exchanges import CHAT_PATH, ExchangeLog, RecordedExchange, request_text
from ledger.secrets.redaction import Redactor
from servers import Server, chat

MIB = 2**20


def gzipped(name, start, repeated, megabytes=120):
    """A file of `start`, and then of that much of `repeated`."""
    block = gzip.compress(repeated.encode() * (MIB // len(repeated)))
    Path(name).write_bytes(gzip.compress(start.encode()) + block * megabytes)
    return name


def workbook(name, first_rows, repeated, times):
    """It claims no range, and the cells that repeat give no position."""
    book = Workbook()
    for row in first_rows:
        book.active.append(row)
    book.save(name)
    with zipfile.ZipFile(name) as source:
        members = {member: source.read(member).decode() for member in source.namelist()}
    cells = "".join(f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in repeated)
    sheet = members["xl/worksheets/sheet1.xml"].replace("<dimension", "<ignored")
    members["xl/worksheets/sheet1.xml"] = sheet.replace("</sheetData>", f"<row>{cells}</row>" * times + "</sheetData>")
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as target:
        for member, content in members.items():
            target.writestr(member, content)
    return name


def ledger_with(name, transcript):
    """A sound, scored study, in which the run "r" has this transcript for the case "A". Returns the blob's hash."""
    study = Ledger.init(name)
    study.declare([{"id": "A", "question": "Ferry?", "cutoff": "2025-03-01", "resolves": "2025-04-01", "outcome": 1}])
    server = Server(lambda request: chat({"probability": 0.5}))
    with patch("ledger.runner.recording.transcript_blob", return_value=transcript):
        study.run("r", "openai:m", base_url=server.url, evidence="none")
    server.stop()
    study.reveal(score=True)
    return study.rows("predictions")[0]["transcript"]


def _transcript(exchanges):
    return json.dumps({"exchanges": exchanges}, separators=(",", ":")).encode()


def many_exchanges(number):
    return _transcript([{"status": 200, "request": 0}] * number)


def copies(messages, times):
    """Requests that each copy the first, after a few words of their own."""
    request = request_text({"messages": messages})
    opening = len('{"messages":[')
    exchanges = [{"status": 200, "request_parts": [request]}]
    for number in range(times):
        own = f'{{"messages":[{{"role":"user","content":"{number}"}},'
        exchanges.append({"status": 200, "like": 0, "request_parts": [own, [opening, len(request)]]})
    return _transcript(exchanges)


def conversation(turns):
    """An honest one, as a run records it, that grows by 10 kB a turn."""
    chance = random.Random(0)
    log = ExchangeLog(Redactor({}))
    messages = []
    for call in range(1, turns + 1):
        question, answer = (chance.randbytes(size).hex(" ", 3) for size in (4000, 300))
        messages.append({"role": "user", "content": question})
        request, reply = request_text({"messages": messages}), json.dumps(chat(answer))
        log.add(
            RecordedExchange(path=CHAT_PATH, request=request, status=200, response=reply, result="answered", call=call)
        )
        messages.append({"role": "assistant", "content": answer})
    return _transcript(log.entries)
