"""AskNews as a source: ledger fetch --source asknews_source.py:search"""

import os
from datetime import datetime

import httpx

import ledger

URL = os.environ.get("ASKNEWS_URL", "https://api.asknews.app") + "/v1/news/search"


def search(query, as_of, k, recency):
    end = int(datetime.fromisoformat(f"{as_of}T23:59:59Z").timestamp())
    hours = int(recency[:-1]) * {"h": 1, "d": 24, "w": 168}[recency[-1]] if recency else 30 * 24
    asked = {"query": query, "n_articles": k, "start_timestamp": end - hours * 3600, "end_timestamp": end}
    asked |= {"historical": "true", "time_filter": "crawl_date", "return_type": "dicts"}
    key = {"Authorization": f"Bearer {os.environ['ASKNEWS_API_KEY']}"}
    reply = httpx.get(URL, params=asked, headers=key, timeout=60)
    if reply.status_code in (401, 402, 403):
        raise ledger.Unavailable("no-credit", f"AskNews answered {reply.status_code}. Check the key and its credit.")
    for article in reply.raise_for_status().json()["as_dicts"]:
        if article.get("crawl_date"):  # without it, nothing shows that the text is from before the cutoff
            hit = {"id": article["article_id"], "url": article["article_url"], "indexed_at": article["crawl_date"]}
            yield hit | {"title": article["title"], "text": article["summary"], "published": article["pub_date"]}
