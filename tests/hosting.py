"""A file server on loopback that can be told to misbehave."""

import threading
from contextlib import contextmanager
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, name = self.server, self.path.lstrip("/")
        if name not in host.files:
            return self.send_error(404)
        fault = host.faults.pop(0) if host.faults and name.endswith(host.faulty) else None
        if isinstance(fault, int):
            return self.send_error(fault)
        body, tag = host.files[name], md5(host.files[name]).hexdigest()
        resumes = host.ranges and self.headers["Range"] and self.headers.get("If-Range", tag) == tag
        first = int(self.headers["Range"][6:-1]) if resumes else 0
        host.requests.append((name, first))
        self.send_response(206 if resumes else 200)
        self.send_header("Content-Length", str(len(body) - first))
        self.send_header("ETag", tag)
        if resumes:
            self.send_header("Content-Range", f"bytes {first}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        if fault == "flip":
            body = body[:500] + bytes([body[500] ^ 1]) + body[501:]
        self.wfile.write(body[first : first + 1000] if fault == "cut" else body[first:])

    def log_message(self, *_):
        pass


@contextmanager
def hosting(files):
    """`faults` is a list that requests for names ending in `faulty` use up: a status, "cut" or "flip"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as host:
        host.files, host.faults, host.faulty, host.requests, host.ranges = dict(files), [], "v0.npz", [], True
        host.url = f"http://127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
