"""A package registry on loopback that pip, uv and npm accept, with a date for each release."""

import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wheel(name, version, files):
    info = f"{name}-{version}.dist-info"
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return data.getvalue()


def tarball(name, version, files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for path, text in {**files, "package.json": json.dumps({"name": name, "version": version})}.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


@contextmanager
def registry(releases):
    """`releases` gives each (name, version, day) its files. Yields the address, and the paths that were asked for."""
    pages, asked = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            page = pages.get(self.path, b"")
            body = page if isinstance(page, bytes) else json.dumps(page).encode()
            self.send_response(200 if page else 404)
            is_index = self.path.startswith("/simple/")
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json" if is_index else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for (name, version, day), files in releases.items():
            time, file, packed = f"{day}T12:00:00Z", f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.tgz"
            pages[f"/{file}"], pages[f"/{packed}"] = wheel(name, version, files), tarball(name, version, files)
            index = pages.setdefault(f"/simple/{name}/", {"meta": {"api-version": "1.1"}, "name": name, "files": []})
            index["files"].append({"filename": file, "url": f"{address}/{file}", "hashes": {}, "upload-time": time})
            listing = pages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
            listing["versions"][version] = {
                "name": name,
                "version": version,
                "dist": {"tarball": f"{address}/{packed}"},
            }
            listing["time"][version], listing["dist-tags"] = time, {"latest": version}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield address, asked
        server.shutdown()
