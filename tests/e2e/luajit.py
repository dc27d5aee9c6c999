"""LuaJIT's program, and its library in nginx, running tests/workloads/traces.lua."""

import contextlib
import shutil
import socket
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import conda
import debian
from rig import PATIENCE, PRIVATE, WORKLOADS, Child, free_port, wait_for

BUILDS = ("Debian", "Debian's OpenResty", "conda-forge", "conda-forge's OpenResty")
NGINX_PACKAGES = """nginx libnginx-mod-http-lua libnginx-mod-http-ndk lua-resty-core
    lua-resty-lrucache luajit2 libluajit2-5.1-2 libluajit2-5.1-common libpcre3"""
LOOP = """arg = nil local traces = require("traces") io.stdout:setvbuf("line") print("ready")
    for line in io.lines() do print(traces.answer(line)) end"""
NGINX_SETTINGS = """
load_module {modules}/ndk_http_module.so;
load_module {modules}/ngx_http_lua_module.so;
daemon off;
user root;
pid {directory}/pid;
events {{}}
http {{
    access_log off;
    {temporary_paths}
    lua_package_path "{path}";
    init_by_lua_block {{
        traces = require("traces")
        traces.keep_account()
        traces.spin("master", 1000)
    }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            content_by_lua_block {{
                ngx.req.read_body()
                ngx.print(traces.answer(ngx.req.get_body_data()))
            }}
        }}
    }}
}}
"""


def nginx_root():
    return debian.unpacked("debian-nginx", *NGINX_PACKAGES.split())


def program(build):
    if build == "Debian":
        packages = ("luajit", "libluajit-5.1-2", "libluajit-5.1-common")
        return debian.unpacked("debian-luajit", *packages) / "usr/bin/luajit"
    if build == "Debian's OpenResty":
        return nginx_root() / "usr/bin/luajit"
    name = "luajit" if build == "conda-forge" else "luajit-openresty"
    return (conda.environment(name, f"{name}=2.1") / "bin/luajit").resolve()


def search_path(*roots):
    roots += (debian.unpacked("debian-lua-libraries", "lua-dkjson", "lua-markdown"),)
    return ";".join([f"{WORKLOADS}/?.lua", *(f"{root}/usr/share/lua/5.1/?.lua" for root in roots)])


class LuaJIT(Child):
    """It answers each line with the value of that expression."""

    def __init__(self, build="Debian", *options):
        super().__init__(program(build), *options, "-e", LOOP, env={"LUA_PATH": search_path()})
        assert self.read() == "ready"


class Nginx(Child):
    """The same, for each request. `pid` is its worker's."""

    def __init__(self):
        root, self.port = nginx_root(), free_port()
        self.directory = Path(tempfile.mkdtemp(dir=PRIVATE))
        kinds = ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
        settings = NGINX_SETTINGS.format(
            modules=root / "usr/lib/nginx/modules",
            directory=self.directory,
            temporary_paths=" ".join(f"{kind}_temp_path {self.directory};" for kind in kinds),
            path=search_path(root),
            port=self.port,
        )
        (self.directory / "nginx.conf").write_text(settings)
        command = (root / "usr/sbin/nginx", "-e", "stderr", "-c", self.directory / "nginx.conf")
        super().__init__(*command, env={"LD_LIBRARY_PATH": debian.library_path(root)})
        wait_for(self.listens)
        self.pid = int(self.ask("ngx.worker.pid()"))

    def listens(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def ask(self, line):
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request("POST", "/", line)
            response = connection.getresponse()
            assert response.status == 200
            return response.read().decode()

    def kill(self):
        super().kill()
        shutil.rmtree(self.directory, ignore_errors=True)
