"""Writes a signed repository in the format of Alpine's mirrors into the current folder."""

import base64
import gzip
import hashlib
import io
import platform
import struct
import subprocess
import tarfile

KEY = "test.rsa"
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def segment(files, ends=True):
    """A package is several gzip streams that form one archive, so only the last has an end."""
    out = io.BytesIO()
    archive = tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT)
    for name, content, fields in files:
        entry = tarfile.TarInfo(name)
        entry.mode, entry.size = 0o755, len(content or b"")
        if content is None:
            entry.type = tarfile.DIRTYPE
        elif name.startswith("usr/"):
            entry.pax_headers["APK-TOOLS.checksum.SHA1"] = hashlib.sha1(content).hexdigest()
        entry.gid, entry.gname = fields.get("group", (0, "root"))
        entry.pax_headers.update(fields.get("pax", {}))
        archive.addfile(entry, io.BytesIO(content or b""))
    if ends:
        archive.close()
    return gzip.compress(out.getvalue())


def signed(data, key=KEY):
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", key], input=data)
    return segment([(f".SIGN.RSA256.{KEY}.pub", signature, {})], ends=False) + data


def package(name, depends="", script=None, **fields):
    program = f"#!/bin/sh\necho {name} ran\n".encode()
    data = segment([("usr", None, {}), ("usr/bin", None, {}), (f"usr/bin/{name}", program, fields)])
    about = f"pkgname = {name}\npkgver = 1-r0\narch = {platform.machine()}\nsize = 4096\n"
    about += f"depend = {depends}\n" if depends else ""
    about += f"datahash = {hashlib.sha256(data).hexdigest()}\n"
    scripts = [(".post-install", f"#!/bin/sh\n{script}\n".encode(), {})] if script else []
    control = segment([(".PKGINFO", about.encode(), {})] + scripts, ends=False)
    size = open(f"{name}-1-r0.apk", "wb").write(signed(control) + data)
    identity = base64.b64encode(hashlib.sha1(control).digest()).decode()
    return f"C:Q1{identity}\nP:{name}\nV:1-r0\nA:{platform.machine()}\nS:{size}\nI:4096\nD:{depends}\n\n"


for key in KEY, "stranger.rsa":
    subprocess.check_call(["openssl", "genrsa", "-out", key, "2048"])
subprocess.check_call(["openssl", "rsa", "-in", KEY, "-pubout", "-out", f"{KEY}.pub"])
capability = {"SCHILY.xattr.security.capability": NET_RAW.decode("utf-8", "surrogateescape")}
index = "".join(
    package(f"owned-{use}", group=(42, "shadow"))
    + package(f"capable-{use}", pax=capability)
    + package(use, f"owned-{use} capable-{use}", f"set -e; touch /etc/{use}; chown 0:42 /etc/{use}")
    for use in ("build", "workspace")
)
index = segment([("APKINDEX", index.encode(), {})])
open("APKINDEX.tar.gz", "wb").write(signed(index))
open("forged.tar.gz", "wb").write(signed(index, "stranger.rsa"))
