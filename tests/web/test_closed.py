import re

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from downwind import InvalidInput
from downwind_web import TokenAuth, User, allow_everyone, create_app
from downwind_web.api import ENDPOINTS

TRIGGER = "/api/v2/dags/etl/dagRuns"


@pytest.fixture
async def engine(start, etl):
    return await start(etl)


@pytest.fixture
def app(engine):
    auth = TokenAuth("full-token", read_only_token="reading-token")
    return create_app(engine, auth=auth, allowed_hosts=["ops.example.com"])


def requests():
    yield from ((each.method, re.sub(r"{\w+}", "1", each.path)) for each in ENDPOINTS)
    yield from (
        ("GET", path) for path in ("/", "/openapi.json", "/static/main.js", "/ui/session", "/nothing")
    )


@pytest.mark.parametrize("token", [None, "wrong", "full-token-"])
async def test_only_the_health_check_is_open(app, client_of, token):
    client = await client_of(app, token=token)
    answers = {path: await client.request(method, path) for method, path in requests()}
    opened = {
        path: set(re.findall(r':"(\w+)"', a.text)) for path, a in answers.items() if a.status_code != 401
    }
    assert opened == {"/health": {"healthy"}, "/api/v2/monitor/health": {"healthy"}}


async def test_the_read_only_token_only_reads(app, client_of):
    client = await client_of(app, token="reading-token")
    for method, path in requests():
        assert ((await client.request(method, path)).status_code in (401, 403)) == (method != "GET"), path


async def test_a_login_link_becomes_a_cookie_under_the_prefix(app, client_of):
    client = await client_of(
        Starlette(routes=[Mount("/ops/flow é", app)]), "http://localhost:81/ops/flow é/", None
    )
    assert (await client.get("?token=wrong")).status_code == 401
    login = await client.get("?token=full-token")
    cookie = login.headers["set-cookie"]
    assert "HttpOnly" in cookie and "Path=/ops/flow%20%C3%A9/" in cookie and "full-token" not in cookie
    assert str(login.next_request.url) == str(client.base_url)
    for path in ("", "static/main.js", "api/v2/dags/etl", "openapi.json"):
        assert (await client.get(path)).status_code == 200
    await client.post("sign-out")
    assert (await client.get("api/v2/dags")).status_code == 401
    await client.post("", data={"token": "reading-token"})
    assert (await client.get("ui/session")).json()["user"]["read_only"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "127.0.0.1:8080", "origin": "http://127.0.0.1:8080"}, 200),
        ({"host": "[::1]:8080"}, 200),
        ({"host": "OPS.example.com:443"}, 200),
        ({"origin": "https://ops.example.com"}, 200),
        ({"host": "other.example.com"}, 400),
        ({"host": "localhost.example.com"}, 400),
        ({"host": "localhost@example.com"}, 400),
        ({"host": ""}, 400),
        ({"origin": "https://other.example.com"}, 403),
        ({"origin": "http://localhost:81"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"padding": "x" * 70_000}, 431),
    ],
    ids=lambda value: str(value)[:50],
)
async def test_headers_are_checked(app, engine, client_of, headers, status):
    response = await (await client_of(app)).post(TRIGGER, json={}, headers=headers)
    assert (response.status_code, (await engine.list_runs()).total) == (status, int(status == 200))


async def test_long_requests_are_refused_without_being_read(app, client_of):
    client, sent = await client_of(app), 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1
            yield b" " * 2**20

    declared = await client.post(TRIGGER, content=endless(), headers={"content-length": str(2**30)})
    assert (declared.status_code, sent) == (413, 0)
    assert ((await client.post(TRIGGER, content=endless())).status_code, sent) == (413, 3)
    assert (await client.get("/api/v2/dags/" + "x" * 20_000)).status_code == 414


@pytest.mark.parametrize("path", ["%2e%2e/app.py", "..%2fapp.py", "%2fetc/passwd", "lib", "%00", "x" * 5000])
async def test_only_the_pages_own_files_are_served(app, client_of, path):
    assert (await (await client_of(app)).get(f"/static/{path}")).status_code == 404


async def test_every_response_has_a_strict_policy(app, client_of):
    for token in ("full-token", None):
        for path in ("/", "/static/icon.svg", "/api/v2/dags", "/nothing"):
            policy = (await (await client_of(app, token=token)).get(path)).headers["content-security-policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_a_host_chooses_its_auth(engine, client_of):
    async def by_header(request):
        return User("ops") if request.headers.get("x-staff") else None

    client = await client_of(create_app(engine, auth=by_header), token=None)
    assert (await client.get("/api/v2/dags")).status_code == 401
    assert (await client.get("/api/v2/dags", headers={"x-staff": "1"})).status_code == 200
    assert (await (await client_of(create_app(engine, auth=allow_everyone), token=None)).get("/")).is_success
    for unclear in (None, "a-token", TokenAuth):
        with pytest.raises(InvalidInput, match="Choose who"):
            create_app(engine, auth=unclear)
    with pytest.raises(TypeError, match="User or None"):
        await (await client_of(create_app(engine, auth=lambda request: False))).get("/api/v2/dags")


@pytest.mark.parametrize(
    "tokens", [("", None), (None, None), (None, "b"), ("a b", None), ("a", "a"), ("a", "")]
)
def test_a_token_that_guards_nothing_is_refused(tokens):
    with pytest.raises(InvalidInput):
        TokenAuth(tokens[0], read_only_token=tokens[1])
