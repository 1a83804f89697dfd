"""A stand-in for a Hugging Face hub, on loopback. It answers what huggingface_hub asks of one."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

INFO = re.compile(r"/api/(?:models/)?(.+?)/(?:revision/(.+)|auth-check)")
FILE = re.compile(r"/(.+?)/resolve/([^/]+)/(.+)")


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "no_proxy": "127.0.0.1"}
        self.revisions = {}
        """For each repository, the commit that each branch, tag and commit names."""
        self.files = {}
        """Those of each commit."""
        self.tokens = {}
        """The token that a repository needs, with whether it is gated or else private."""
        self.downloads = []
        self.is_down = self.corrupts = False

    def push(self, repository, files, revision="main"):
        """Add a commit, and return it. The name of a data set starts with datasets/."""
        commit = hashlib.sha1(json.dumps([repository, files]).encode()).hexdigest()
        self.files[commit] = {name: text.encode() for name, text in files.items()}
        self.revisions.setdefault(repository, {}).update({revision: commit, commit: commit})
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        match = INFO.fullmatch(path) or FILE.fullmatch(path)
        if hub.is_down or not match:
            return self._answer(503 if hub.is_down else 404)
        repository, revision = match[1], match[2] or "main"
        token, is_gated = hub.tokens.get(repository, (None, False))
        may_read = not token or self.headers["Authorization"] == f"Bearer {token}"
        if repository not in hub.revisions or not (may_read or is_gated):
            return self._answer(401, {"X-Error-Code": "RepoNotFound"})
        if not may_read and "/revision/" not in path:
            return self._answer(401, {"X-Error-Code": "GatedRepo"})
        if not (commit := hub.revisions[repository].get(revision)):
            return self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        files = hub.files[commit]
        if match.re is INFO:
            listed = [{"rfilename": name, "lfs": _lfs(data)} for name, data in files.items()]
            info = {"id": repository, "sha": commit, "siblings": listed, "gated": is_gated}
            return self._answer(200, body=json.dumps(info).encode())
        data = files[match[3]]
        if self.command == "GET":
            hub.downloads.append(match[3])
        headers = {"X-Repo-Commit": commit, "ETag": _lfs(data)["sha256"]}
        return self._answer(200, headers, data[::-1] if hub.corrupts else data)

    do_HEAD = do_GET

    def _answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _lfs(data):
    return {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        yield hub
        hub.shutdown()
