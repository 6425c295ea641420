"""Serves on the loopback of a new network namespace while the command in the arguments runs."""

import fcntl
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
import urllib.parse

HERE = os.path.dirname(__file__)
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
subprocess.check_call(["mount", "--bind", HERE + "/hosts", "/etc/hosts"])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("ca.pem", HERE + "/key.pem")


def read_head(client):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += client.recv(1) or sys.exit()
    return head.decode()


def web(client, head=None):
    target = (head or read_head(client)).split()[1]
    path = HERE + "/www" + urllib.parse.urlsplit(target).path
    kind = "text/html" if os.path.isdir(path) else "text/plain"
    path += "/index.html" if os.path.isdir(path) else ""
    status, body = (200, open(path, "rb").read()) if os.path.isfile(path) else (404, b"")
    headers = f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\nConnection: close"
    client.sendall(f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n".encode() + body)


def secure_web(client):
    with tls.wrap_socket(client, server_side=True) as secured:
        web(secured)


def count(client):
    """Answers only once the client has closed its half."""
    client.sendall(b"%d" % len(client.makefile("rb").read()))


def company_proxy(client):
    head = read_head(client)
    with open(HERE + "/proxy.log", "a") as log:
        log.write(head)
    if "Basic bWU6ZHVtbXlwdw==" not in head:  # me:dummypw
        client.sendall(b"HTTP/1.1 407 -\r\nContent-Length: 0\r\n\r\n")
    elif head.startswith("CONNECT"):
        client.sendall(b"HTTP/1.1 200 -\r\n\r\n")
        secure_web(client)
    else:
        web(client, head)


def ssh(client):
    subprocess.call(["sh", HERE + "/sshd.sh"], stdin=client, stdout=client)


def answer(handler, client):
    try:
        with client:
            handler(client)
    except OSError:
        pass


def accept(listener, handler):
    while True:
        threading.Thread(target=answer, args=(handler, listener.accept()[0]), daemon=True).start()


for port, handler in {
    22: ssh,
    80: web,
    443: secure_web,
    3128: company_proxy,
    7000: count,
    8080: web,
}.items():
    listener = socket.create_server(("0.0.0.0", port))
    threading.Thread(target=accept, args=(listener, handler), daemon=True).start()
os._exit(subprocess.call(sys.argv[1:]))
