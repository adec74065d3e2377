"""The parts of Docker's Engine API and of Kubernetes' core API that running one container takes.

A "container" is a plain process, with a folder of its own in place of /tmp. Its image is not looked at.
"""

import base64
import io
import json
import re
import secrets
import struct
import subprocess
import tarfile
import threading
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from loopback import Handler


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Container:
    def __init__(self, folder, command, environment, description):
        folder.mkdir()
        self.folder, self.environment, self.description = folder, environment, description
        self.command = [part.replace("/tmp/", f"{folder}/") for part in command]
        self.process = self.exit_code = None
        self.is_removed = False
        self.created = _now()
        self.lines = []
        self.ended = threading.Event()

    def start(self):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": self.environment}
        self.process = subprocess.Popen(self.command, **options)
        threading.Thread(target=self._collect, daemon=True).start()

    def _collect(self):
        with self.process:
            for line in self.process.stdout:
                self.lines.append((_now(), line))
        code = self.process.returncode
        self.exit_code = code if code >= 0 else 128 - code
        self.ended.set()

    def stop(self):
        if self.process:
            self.process.kill()
        self.ended.wait(10 if self.process else 0)

    def follow(self):
        sent, is_over = 0, False
        while not is_over:
            is_over = self.ended.wait(0.02) or self.is_removed
            new = self.lines[sent:]
            sent += len(new)
            yield from new


class Containers(dict):
    def __init__(self, folder, path):
        self.folder, self.path = folder, path

    def create(self, name, command, environment, description):
        self[name] = Container(self.folder / name, command, {"PATH": self.path, **environment}, description)
        return self[name]


def docker_api(containers):
    class Docker(Handler):
        def answer(self):
            url = urlsplit(self.path)
            match self.command, *re.sub(r"^/v[\d.]+", "", url.path).split("/")[1:]:
                case "GET", "version":
                    self.reply({"ApiVersion": "1.43"})
                case "GET", "_ping":
                    self.reply(b"OK")
                case "GET", "images", "json":
                    self.reply([{"Id": "sha256:0", "RepoTags": ["shop:1"]}])
                case "POST", "containers", "create":
                    config, name = json.loads(self.body), secrets.token_hex(32)
                    environment = dict(setting.split("=", 1) for setting in config["Env"])
                    containers.create(
                        name, [*(config.get("Entrypoint") or ()), *config["Cmd"]], environment, config
                    )
                    self.reply({"Id": name, "Warnings": []}, 201)
                case method, "containers", name, *action if name in containers:
                    self.act(containers[name], (method, *action), dict(parse_qsl(url.query)))
                case _:
                    self.reply({"message": "page not found"}, 404)

        def act(self, container, action, query):
            match action:
                case _ if container.is_removed:
                    self.reply({"message": "No such container"}, 404)
                case "GET", "json":
                    self.reply({"Config": container.description})
                case "POST", "attach":
                    self.begin(101, {"Connection": "Upgrade", "Upgrade": "tcp"})
                    for _, line in container.follow():
                        self.wfile.write(struct.pack(">BxxxL", 1, len(line)) + line)
                case "POST", "start":
                    container.start()
                    self.reply(b"", 204)
                case "POST", "wait":
                    container.ended.wait()
                    self.reply({"StatusCode": container.exit_code})
                case ("POST", "stop") | ("DELETE",):
                    container.stop()
                    container.is_removed = action == ("DELETE",)
                    self.reply(b"", 204)
                case "GET", "archive":
                    self.send_archive(container.folder / query["path"].removeprefix("/tmp/"))
                case _:
                    self.reply({"message": "page not found"}, 404)

        def send_archive(self, file):
            buffer = io.BytesIO()
            with tarfile.open(fileobj=buffer, mode="w") as archive:
                archive.add(file, file.name)
            stat = json.dumps({"name": file.name, "size": file.stat().st_size}).encode()
            self.reply(
                buffer.getvalue(), 200, {"X-Docker-Container-Path-Stat": base64.b64encode(stat).decode()}
            )

    return Docker


def _pod(container):
    code, since = container.exit_code, {"startedAt": container.created}
    state = {"running": since}
    if code is not None:
        state = {"terminated": {"exitCode": code, "finishedAt": _now(), **since}}
    status = {"name": "base", "image": "shop:1", "imageID": "0", "ready": code is None, "restartCount": 0}
    phase = {None: "Running", 0: "Succeeded"}.get(code, "Failed")
    return container.description | {
        "status": {"phase": phase, "containerStatuses": [status | {"state": state}]}
    }


def _is_selected(labels, selector):
    """Only its `key=value` terms are applied."""
    terms = (re.fullmatch(r"([\w./-]+)=(.*)", term) for term in selector.split(","))
    return all(labels.get(term[1]) == term[2] for term in terms if term)


def kubernetes_api(containers):
    class Kubernetes(Handler):
        def answer(self):
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            pods = {name: pod for name, pod in list(containers.items()) if not pod.is_removed}
            match self.command, *url.path.removeprefix("/api/v1/namespaces/shop/").split("/"):
                case "GET", "events":
                    self.reply(
                        b"" if "watch" in query else {"items": [], "metadata": {"resourceVersion": "1"}}
                    )
                case "GET", "pods":
                    selector = query.get("labelSelector", "")
                    listed = map(_pod, pods.values())
                    self.reply(
                        {"items": [p for p in listed if _is_selected(p["metadata"]["labels"], selector)]}
                    )
                case "POST", "pods":
                    self.reply(_pod(self.create(json.loads(self.body))), 201)
                case method, "pods", name if name in pods:
                    if method == "PATCH":
                        labels = json.loads(self.body)["metadata"]["labels"]
                        pods[name].description["metadata"]["labels"] |= labels
                    elif method == "DELETE":
                        pods[name].is_removed = True
                        pods[name].stop()
                    self.reply(_pod(pods[name]))
                case "GET", "pods", name, "log" if name in pods:
                    self.send_log(
                        pods[name], {key for key, value in query.items() if value.lower() == "true"}
                    )
                case _:
                    self.reply({"kind": "Status", "reason": "NotFound", "code": 404}, 404)

        def create(self, pod):
            [first] = pod["spec"]["containers"]
            environment = {variable["name"]: variable["value"] for variable in first.get("env", ())}
            pod["metadata"] |= {"uid": secrets.token_hex(8), "creationTimestamp": _now()}
            command = [*first["command"], *first.get("args", ())]
            container = containers.create(pod["metadata"]["name"], command, environment, pod)
            container.start()
            return container

        def send_log(self, container, flags):
            self.begin(200, {"Content-Type": "text/plain"})
            for moment, line in container.follow() if "follow" in flags else list(container.lines):
                self.wfile.write(f"{moment} ".encode() * ("timestamps" in flags) + line)

    return Kubernetes
