"""Real HTTP servers on loopback. The fields inside a search reply are invented: the provider documents none."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer
from types import SimpleNamespace


class Server:
    """`handler(request)` returns a body, or (status, body), or (status, body, headers)."""

    def __init__(self, handler):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                length = int(self.headers.get("Content-Length", 0))
                raw = self.rfile.read(length)
                if len(raw) < length:  # the client was killed while it sent the request
                    return
                request = SimpleNamespace(path=self.path, headers=self.headers, raw=raw, json=None)
                with suppress(ValueError):
                    request.json = json.loads(raw)
                requests.append(request)
                reply = handler(request)
                status, body, headers = (*reply, {})[:3] if isinstance(reply, tuple) else (200, reply, {})
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                with suppress(OSError):  # the client may have timed out
                    self.send_response(status)
                    for name, value in {"Content-Length": len(body), **headers}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 512

            def handle_error(self, *_):
                pass

        self._server = Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def chat(content, finish="stop", **message):
    content = json.dumps(content) if isinstance(content, dict) else content
    return {
        "model": "served-model",
        "choices": [{"finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3},
    }


def asked_about(request):
    """The id of the case that a request with the default prompt is about."""
    return request.json["messages"][1]["content"].split()[2]


class RawServer:
    """`handler(connection)` speaks whatever it likes on each connection."""

    def __init__(self, handler):
        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    handler(self.request)

        self._server = ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def hits(*texts, **fields):
    return {"data": [{"text": text, "indexed_at": "2025-01-02T00:00:00Z", **fields} for text in texts]}
