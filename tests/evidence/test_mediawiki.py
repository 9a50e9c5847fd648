"""Opt-in, against Debian's MediaWiki on loopback: pytest -m peer

Each test of a leak first shows that the wiki's plain answer has it.
"""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import escape

import httpx
import pytest

from ledger import Search
from outside_programs import free_port, need, running
from studies import Study, case, write

pytestmark = pytest.mark.peer
JANUARY, MARCH = "2024-01-10T12:00:00Z", "2024-03-10T12:00:00Z"
PAGES = {
    "Election": [
        (JANUARY, "Polls are open. {{Result}} It is {{CURRENTYEAR}}."),
        ("2024-02-01T23:59:59Z", "Polls are '''closed'''. {{Result}} It is {{CURRENTYEAR}}."),
        ("2024-02-02T00:00:00Z", "A landslide. {{Result}}"),
    ],
    "Template:Result": [(JANUARY, "No result yet."), (MARCH, "Purple won.")],
    "Aftermath": [(MARCH, "Written later.")],
    "Vote": [(JANUARY, "#REDIRECT [[election#Polls]]"), (MARCH, "#REDIRECT [[Aftermath]]")],
    "Protests": [
        (JANUARY, "Crowds gather."),
        *((f"2024-03-01T10:{n // 60:02}:{n % 60:02}Z", f"Day {n}.") for n in range(520)),
    ],
    "Mayor": [(JANUARY, "The first mayor.")],
    "Draft of a mayor": [(JANUARY, "The second mayor.")],
    "Old name": [(JANUARY, "Renamed in time.")],
    "Libel": [(JANUARY, "Harmless."), ("2024-01-20T12:00:00Z", "To be hidden."), (MARCH, "Mended.")],
}
# These are made now, which is after every cutoff, apart from the first. The last two leave no redirect.
MOVES = [("Old name", "New name"), ("Protests", "Uprising"), ("Uprising", "Revolution")]
SWAP = [("Mayor", "Former mayor"), ("Draft of a mayor", "Mayor")]


def dump():
    pages = []
    for title, revisions in PAGES.items():
        parts = [
            f"<revision><timestamp>{time}</timestamp><contributor><ip>127.0.0.1</ip></contributor>"
            f"<text>{escape(text)}</text></revision>"
            for time, text in revisions
        ]
        pages.append(f"<page><title>{title}</title>{''.join(parts)}</page>")
    return f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/" version="0.10">{"".join(pages)}</mediawiki>'


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    php = need("php")
    code = os.environ.get("LEDGER_TEST_MEDIAWIKI") or pytest.skip("LEDGER_TEST_MEDIAWIKI is not set")
    folder = tmp_path_factory.mktemp("wiki")
    address = f"127.0.0.1:{free_port()}"
    settings = folder / "LocalSettings.php"

    def script(name, *words, stdin=""):
        subprocess.run([php, f"{code}/maintenance/{name}.php", *words], input=stdin, text=True, check=True)

    def change(*statements):
        with closing(sqlite3.connect(folder / "my_wiki.sqlite")) as db, db:
            for statement in statements:
                assert db.execute(statement).rowcount

    def move(pairs, *options):
        script("moveBatch", *options, stdin="".join(f"{old}|{new}\n" for old, new in pairs))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MW_INSTALL_PATH", code)
        places = ["--dbpath", folder, "--confpath", folder, "--server", f"http://{address}", "--scriptpath", ""]
        script("install", "--dbtype", "sqlite", *places, "--pass", "password-of-the-test", "Test", "Admin")
        with settings.open("a") as file:
            file.write(
                f"$wgCacheDirectory = $wgUploadDirectory = '{folder}';\n$wgJobRunRate = 0;\n$wgPingback = false;\n"
            )
        patch.setenv("MW_CONFIG_FILE", str(settings))
        script("importDump", stdin=dump())
        move(MOVES[:1])
        change(
            "UPDATE logging SET log_timestamp = '20240115120000' WHERE log_type = 'move'",
            "UPDATE revision SET rev_timestamp = '20240115120000' WHERE rev_timestamp > '2025'",
            "UPDATE revision SET rev_deleted = 1 WHERE rev_timestamp = '20240120120000'",
        )
        move(MOVES[1:])
        move(SWAP, "--noredirects")
        script("rebuildtextindex")
        url = f"http://{address}/api.php"
        with running([php, "-S", address, "-t", code], url, lambda status: status == 200):
            yield url


def ask(api, **parameters):
    return httpx.get(api, params={"action": "query", "format": "json", "formatversion": 2} | parameters).json()


def old_revisions(api, title, **more):
    found = ask(api, prop="revisions", titles=title, rvstart="2024-02-01T23:59:59Z", rvlimit=1, **more)
    return found["query"]["pages"][0]


def read(api, *titles, cutoff="2024-02-01"):
    """Return what an agent gets for each title."""
    study = Study.init(f"{len(list(Path().glob('*.db')))}.db")
    study.declare([case("A", cutoff=cutoff)])

    def agent(brief):
        return {"probability": 0.5, "transcript": [brief.page(title) for title in titles]}

    study.run("r", agent, source=Search("wikipedia", base_url=api))
    return study.seen()


def test_the_last_second_of_the_cutoff_day_counts(api):
    assert read(api, "Election", cutoff="2024-01-31")[0].startswith("Polls are open.")
    assert read(api, "election")[0].startswith("Polls are closed.")
    assert read(api, "Election", cutoff="2024-02-02")[0].startswith("A landslide.")


def test_nothing_is_rendered_with_todays_templates(api):
    (revision,) = old_revisions(api, "Election")["revisions"]
    assert "Purple won." in ask(api, action="parse", oldid=revision["revid"])["parse"]["text"]
    assert read(api, "Election", "Template:Result") == [
        "Polls are closed. {Result} It is {CURRENTYEAR}.",
        "No result yet.",
    ]


def test_a_later_page_looks_like_one_that_never_existed(api, provider):
    assert ("missing" in old_revisions(api, "Aftermath"), "missing" in old_revisions(api, "Never")) == (False, True)
    provider()
    study = Study.init()
    study.declare([case("A", cutoff="2024-02-01")])
    asks = 'for title in Aftermath Never Revolution; do curl -si "$AGENT_PAGE_URL" -d "{\\"title\\": \\"$title\\"}"'
    write("agent.sh", asks + " | cksum >&2; done; echo 0.5\n")
    study.run("r", "cmd:sh agent.sh", gateway=True, source=Search("wikipedia", base_url=api))
    replies = study.transcript(study.answers()["A"])["stderr"].splitlines()
    assert (len(replies), len(set(replies))) == (3, 1)
    assert [data["status"] for data in study.data("evidence.fetched")] == ["empty"] * 3


def test_one_lookup_is_one_title(api):
    assert ask(api, prop="revisions", titles="Election|Aftermath", rvlimit=1)["error"]["code"] == "invalidparammix"
    odd = [
        "Election|Aftermath",
        "\x1fElection\x1fAftermath",
        "Special:RecentChanges",
        "wikipedia:",
        "::",
        "#",
        "é" * 200,
    ]
    assert read(api, *odd) == [None] * len(odd)


def test_there_is_no_search(api):
    assert ask(api, list="search", srsearch="landslide", srwhat="text")["query"]["search"]
    study = Study.init()
    study.declare([case("A", cutoff="2024-02-01")])
    study.run("r", lambda brief: brief.search("landslide"), source=Search("wikipedia", base_url=api))
    assert "serves no search" in study.data("prediction.failed")[0]["message"]


def test_a_page_has_the_title_that_it_had_then(api):
    assert "revisions" in old_revisions(api, "Revolution")
    assert "revisions" not in old_revisions(api, "Protests")
    assert read(api, "Protests", "Uprising", "Revolution") == ["Crowds gather.", None, None]
    assert read(api, "Mayor", "Former mayor", "Draft of a mayor") == ["The first mayor.", None, "The second mayor."]
    assert read(api, "Old name", "New name") == ["Renamed in time."] * 2
    assert read(api, "Old name", "New name", cutoff="2024-01-12") == ["Renamed in time.", None]


def test_a_redirect_leads_where_it_led_then(api):
    assert old_revisions(api, "Vote", redirects=1)["title"] == "Aftermath"
    assert read(api, "Vote") == read(api, "Election")


def test_a_hidden_revision_gives_way_to_the_one_before(api):
    assert read(api, "Libel") == ["Harmless."]


def test_a_sandboxed_agent_is_told_no_later_title_and_reproduces(api, bubblewrap):
    study = Study.init()
    study.declare([case("A", cutoff="2024-02-01"), case("B", cutoff="2024-03-20")])
    write("agent.py", "def f(brief):\n    return len(brief.page('Protests')) / 100\n")
    study.run("r", "agent.py:f", sandbox=True, source=Search("wikipedia", base_url=api))
    assert [(row["title"], row["text"]) for row in study.sql("SELECT * FROM evidence ORDER BY case_id")] == [
        ("Protests", "Crowds gather."),
        ("Protests", "Day 519."),
    ]
    assert study.reproduce("r").counts["matched"] == 2
    assert study.claim("cutoff") == "proved"
